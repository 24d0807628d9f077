#include "tls-keys.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>

#include <algorithm>
#include <string>

namespace ballast {

namespace {

constexpr uint16_t kFirstSuiteId = 0x1301;
constexpr int kSameDirection = -1;
// Up to this size, copying the content next to its type costs less than a second call of the cipher.
constexpr size_t kSealInPlaceLimit = 2048;

Suite fetchSuite(const char* cipher, std::string digest) {
  const Owned<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
  Suite suite;
  suite.cipher.reset(EVP_CIPHER_fetch(nullptr, cipher, nullptr));
  suite.hmac.reset(hmac ? EVP_MAC_CTX_new(hmac.get()) : nullptr);
  const OSSL_PARAM parameters[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), digest.size()),
                                   OSSL_PARAM_END};
  if (!suite.hmac || !EVP_MAC_CTX_set_params(suite.hmac.get(), parameters)) suite.cipher.reset();
  ERR_clear_error();
  return suite;
}

}  // namespace

const Suite* Suite::find(uint16_t id) {
  thread_local const Suite suites[] = {fetchSuite("AES-128-GCM", "SHA256"), fetchSuite("AES-256-GCM", "SHA384"),
                                       fetchSuite("ChaCha20-Poly1305", "SHA256")};
  const size_t index = id - kFirstSuiteId;
  return index < std::size(suites) && suites[index].cipher ? &suites[index] : nullptr;
}

TrafficKeys::~TrafficKeys() {
  OPENSSL_cleanse(secret_.data(), secret_.size());
  OPENSSL_cleanse(iv_.data(), iv_.size());
}

void TrafficKeys::setSecret(std::string_view hex) {
  // Without a branch or a table, either of which would let the time depend on the secret.
  const auto valueOf = [](char digit) { return (digit & 15) + 9 * (digit >> 6); };
  secretSize_ = std::min(hex.size() / 2, secret_.size());
  for (size_t i = 0; i < secretSize_; i++) secret_[i] = valueOf(hex[2 * i]) << 4 | valueOf(hex[2 * i + 1]);
}

bool TrafficKeys::begin(const Suite& suite, bool sealing) {
  suite_ = &suite;
  cipher_.reset(EVP_CIPHER_CTX_new());
  return cipher_ && secretSize_ > 0 && derive(suite.cipher.get(), sealing);
}

bool TrafficKeys::update() {
  return expand("traffic upd", secretSize_, secret_) && derive(nullptr, kSameDirection);
}

// HKDF-Expand-Label with no context. No output is longer than the hash, so it takes one HMAC (RFC 5869 §2.3).
bool TrafficKeys::expand(std::string_view label, size_t size, Digest& into) const {
  constexpr std::string_view kPrefix = "tls13 ";
  unsigned char info[32] = {0, static_cast<unsigned char>(size), static_cast<unsigned char>(kPrefix.size() + label.size())};
  unsigned char* end = std::copy(label.begin(), label.end(), std::copy(kPrefix.begin(), kPrefix.end(), info + 3));
  *end++ = 0;  // the context's length
  *end++ = 1;  // the block's number
  EVP_MAC_CTX* hmac = suite_->hmac.get();
  size_t written = 0;
  return EVP_MAC_init(hmac, secret_.data(), secretSize_, nullptr) && EVP_MAC_update(hmac, info, end - info) &&
         EVP_MAC_final(hmac, into.data(), &written, into.size()) && written == secretSize_;
}

bool TrafficKeys::derive(const EVP_CIPHER* cipher, int sealing) {
  Digest derived{};
  bool good = expand("iv", iv_.size(), derived);
  std::copy_n(derived.begin(), iv_.size(), iv_.begin());
  good = good && expand("key", EVP_CIPHER_get_key_length(suite_->cipher.get()), derived) &&
         EVP_CipherInit_ex(cipher_.get(), cipher, nullptr, derived.data(), nullptr, sealing);
  OPENSSL_cleanse(derived.data(), derived.size());
  sequence_ = 0;
  return good;
}

bool TrafficKeys::seal(char* record, std::string_view content, char type) {
  char* const body = record + kHeaderSize;
  const size_t size = content.size();
  const size_t direct = size > kSealInPlaceLimit ? size : 0;
  content.copy(body + direct, size - direct);
  body[size] = type;
  return beginRecord(record) && (direct == 0 || transform(content.data(), direct, body)) &&
         transform(body + direct, size - direct + 1, body + direct) && endRecord() &&
         EVP_CIPHER_CTX_ctrl(cipher_.get(), EVP_CTRL_AEAD_GET_TAG, kTagSize, body + size + 1) > 0;
}

bool TrafficKeys::open(std::string_view record, char* into) {
  const size_t size = record.size() - kHeaderSize - kTagSize;
  char* const tag = const_cast<char*>(record.data()) + kHeaderSize + size;
  return beginRecord(record.data()) && transform(record.data() + kHeaderSize, size, into) &&
         EVP_CIPHER_CTX_ctrl(cipher_.get(), EVP_CTRL_AEAD_SET_TAG, kTagSize, tag) > 0 && endRecord();
}

// The record's number makes the nonce, and its header is authenticated with it.
bool TrafficKeys::beginRecord(const char* header) {
  auto nonce = iv_;
  for (size_t i = 0; i < sizeof sequence_; i++) nonce[nonce.size() - 1 - i] ^= static_cast<unsigned char>(sequence_ >> 8 * i);
  sequence_++;
  return EVP_CipherInit_ex(cipher_.get(), nullptr, nullptr, nullptr, nonce.data(), kSameDirection) &&
         transform(header, kHeaderSize, nullptr);
}

bool TrafficKeys::transform(const char* from, size_t size, char* into) {
  int written = 0;
  return EVP_CipherUpdate(cipher_.get(), reinterpret_cast<unsigned char*>(into), &written,
                          reinterpret_cast<const unsigned char*>(from), size) > 0;
}

bool TrafficKeys::endRecord() {
  unsigned char nothing[EVP_MAX_BLOCK_LENGTH];
  int written = 0;
  return EVP_CipherFinal_ex(cipher_.get(), nothing, &written) > 0;
}

}  // namespace ballast
