# README.md has the command that builds the program.
FROM scratch
COPY counter /counter
USER 65532:65532
ENTRYPOINT ["/counter"]
