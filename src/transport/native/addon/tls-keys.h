// The keys of one direction of a TLS 1.3 connection (RFC 8446 §5.2, §5.3, §7.2, §7.3). Every primitive is OpenSSL's.
#pragma once
#include <openssl/evp.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "owned.h"

namespace ballast {

constexpr size_t kHeaderSize = 5;
constexpr size_t kTagSize = 16;

// A cipher suite's algorithms, fetched once for each thread.
struct Suite {
  Owned<EVP_CIPHER, EVP_CIPHER_free> cipher;
  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> hmac;

  // By its number on the wire. Null for one that is left to OpenSSL's own record layer.
  static const Suite* find(uint16_t id);
};

class TrafficKeys {
 public:
  ~TrafficKeys();

  void setSecret(std::string_view hex);
  // Derives the keys from the secret. As with all that follow, false is a failure that ends the connection.
  bool begin(const Suite& suite, bool sealing);
  // Moves on to the next secret.
  bool update();

  // `record` has its header, and room after it for the content, the type and the tag.
  bool seal(char* record, std::string_view content, char type);
  // `record` is whole, and longer than a header and a tag. `into` must not be read unless this succeeds.
  bool open(std::string_view record, char* into);

  uint64_t recordCount() const { return sequence_; }
  // For records that OpenSSL has sealed with these keys.
  void skip(uint64_t records) { sequence_ += records; }

 private:
  using Digest = std::array<unsigned char, 48>;

  bool expand(std::string_view label, size_t size, Digest& into) const;
  bool derive(const EVP_CIPHER* cipher, int sealing);
  bool beginRecord(const char* header);
  bool transform(const char* from, size_t size, char* into);
  bool endRecord();

  Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher_;
  uint64_t sequence_ = 0;
  std::array<unsigned char, 12> iv_{};
  const Suite* suite_ = nullptr;
  size_t secretSize_ = 0;
  Digest secret_{};
};

}  // namespace ballast
