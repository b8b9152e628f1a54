ARG GO_IMAGE=docker.io/library/golang:1.26
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /shuffled ./cmd/shuffled

FROM scratch
COPY --from=build /shuffled /shuffled
# For a client that is given --tls and no --tls-ca.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
USER 65532:65532
# These addresses can be reached from outside the container, so serve needs a token,
# client certificates or --insecure. The health check reads SHUFFLED_ADMIN too.
ENV SHUFFLED_LISTEN=:7337 SHUFFLED_ADMIN=:7338
EXPOSE 7337 7338
HEALTHCHECK --interval=10s --timeout=6s --start-period=5s CMD ["/shuffled", "health"]
ENTRYPOINT ["/shuffled"]
CMD ["serve"]
