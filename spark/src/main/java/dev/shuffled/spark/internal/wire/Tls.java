package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.io.InputStream;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;

/** TLS from the same PEM files as shuffled's other clients take. They are read again when they change. */
public final class Tls {
  private static final Pattern PKCS8 = Pattern.compile("-----BEGIN PRIVATE KEY-----([^-]+)-----END PRIVATE KEY-----");

  private final Path authorities;
  private final Path certificate;
  private final Path key;
  private final List<Path> files;
  private List<FileTime> loaded;
  private SSLContext context;

  /** Without authorities, the JVM's are trusted. The certificate and its key may both be null too. */
  public Tls(Path authorities, Path certificate, Path key) {
    this.authorities = authorities;
    this.certificate = certificate;
    this.key = key;
    files = Stream.of(authorities, certificate, key).filter(Objects::nonNull).toList();
  }

  Socket secure(Socket plain, Daemon daemon) throws IOException {
    SSLSocket socket = (SSLSocket) context().getSocketFactory().createSocket(plain, daemon.name(), daemon.port(), true);
    SSLParameters parameters = socket.getSSLParameters();
    parameters.setEndpointIdentificationAlgorithm("HTTPS");
    socket.setSSLParameters(parameters);
    try {
      socket.startHandshake();
    } catch (SSLException e) {
      throw new SSLException("the TLS handshake failed (has the daemon a --tls-cert for that name, from an authority that is trusted?): "
          + e.getMessage(), e);
    }
    return socket;
  }

  private synchronized SSLContext context() throws IOException {
    List<FileTime> times = new ArrayList<>();
    for (Path file : files) {
      times.add(Files.getLastModifiedTime(file));
    }
    if (!times.equals(loaded)) {
      try {
        SSLContext fresh = SSLContext.getInstance("TLS");
        fresh.init(certificate == null ? null : keyManagers(), authorities == null ? null : trustManagers(), null);
        context = fresh;
        loaded = times;
      } catch (GeneralSecurityException | IllegalArgumentException e) {
        throw new IOException("cannot use the TLS files " + files + ": " + e.getMessage(), e);
      }
    }
    return context;
  }

  private TrustManager[] trustManagers() throws IOException, GeneralSecurityException {
    KeyStore store = emptyStore();
    for (Certificate authority : certificates(authorities)) {
      store.setCertificateEntry("authority " + store.size(), authority);
    }
    TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    factory.init(store);
    return factory.getTrustManagers();
  }

  private KeyManager[] keyManagers() throws IOException, GeneralSecurityException {
    Matcher pem = PKCS8.matcher(Files.readString(key, StandardCharsets.ISO_8859_1));
    if (!pem.find()) {
      throw new GeneralSecurityException(key + " has no unencrypted PKCS #8 key: convert it with openssl pkcs8 -topk8 -nocrypt");
    }
    Certificate[] chain = certificates(certificate);
    PrivateKey secret = KeyFactory.getInstance(chain[0].getPublicKey().getAlgorithm())
        .generatePrivate(new PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(pem.group(1))));
    KeyStore store = emptyStore();
    store.setKeyEntry("client", secret, new char[0], chain);
    KeyManagerFactory factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
    factory.init(store, new char[0]);
    return factory.getKeyManagers();
  }

  private static KeyStore emptyStore() throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
    store.load(null, null);
    return store;
  }

  private static Certificate[] certificates(Path file) throws IOException, CertificateException {
    try (InputStream in = Files.newInputStream(file)) {
      Certificate[] found = CertificateFactory.getInstance("X.509").generateCertificates(in).toArray(Certificate[]::new);
      if (found.length == 0) {
        throw new CertificateException(file + " has no certificate");
      }
      return found;
    }
  }
}
