// One connection's TLS, with no I/O: it reads and writes the thread's Wire.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "tls-context.h"

namespace ballast {

constexpr size_t kRecordSize = 16 * 1024;

// The encrypted bytes of whichever session is being worked on. Both are empty between operations.
struct Wire {
  std::string_view input;
  std::string output;
};

enum class TlsStatus { Done, NeedsInput, Ended, Failed };

struct TlsFacts {
  const char *version, *cipher, *group;
  // DER; empty unless it was shown and verified.
  std::string peerCertificate;
};

class TlsSession {
 public:
  // Both return null when OpenSSL is out of memory.
  static std::unique_ptr<TlsSession> accept(std::shared_ptr<TlsContext> context);
  // `server` is the key under which the session is remembered.
  static std::unique_ptr<TlsSession> connect(std::shared_ptr<TlsContext> context, std::string server,
                                             const std::string& name, const std::string& protocol);
  static int onNewSession(SSL* ssl, SSL_SESSION* session);

  void attach(Wire& wire);
  TlsStatus handshake();
  // Decrypts all of the wire's input.
  TlsStatus read(char* into, size_t room, size_t& count);
  bool write(std::string_view bytes);
  void shutDown();
  // Takes the wire's output, and puts it before the next write.
  void postponeOutput();

  bool established() const { return established_; }
  bool resumed() const { return SSL_session_reused(ssl_.get()); }
  bool onlyTicketsFollow() const { return SSL_is_server(ssl_.get()) && SSL_version(ssl_.get()) == TLS1_3_VERSION; }
  int protocolIndex() const;
  const char* failure() const { return failure_; }
  TlsFacts facts() const;

 private:
  static std::unique_ptr<TlsSession> create(std::shared_ptr<TlsContext> context);
  static BIO_METHOD* wireMethod();
  TlsStatus statusOf(int result);

  std::shared_ptr<TlsContext> context_;
  Owned<SSL, SSL_free> ssl_;
  Wire* wire_ = nullptr;
  std::string server_;
  std::string postponed_;
  const char* failure_ = "";
  bool established_ = false;
};

}  // namespace ballast
