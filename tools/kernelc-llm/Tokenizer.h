// The SentencePiece and byte-level BPE tokenizers that a GGUF file describes.

#ifndef KERNELC_LLM_TOKENIZER_H
#define KERNELC_LLM_TOKENIZER_H

#include "Gguf.h"

#include <memory>
#include <unordered_map>

namespace kernelc::llm {

using Token = std::uint32_t;

/// It points into the file's bytes.
class Tokenizer {
public:
  /// `pre` names the pre-tokenizer of byte-level BPE in place of the file, unless it is empty.
  explicit Tokenizer(const Gguf &file, std::string_view pre = {});
  ~Tokenizer();

  static std::vector<std::string> preTokenizerNames();

  std::size_t size() const { return pieces.size(); }
  /// Special tokens that are spelled out in `text` become those tokens. Nothing is put in front.
  std::vector<Token> encode(std::string_view text) const;
  /// The token's bytes, which need not be whole characters. Control tokens have none.
  std::string decode(Token token) const;
  bool endsText(Token token) const;

  std::optional<Token> begin;
  /// Whether the model expects `begin` before a text, and whether encoding puts a space there.
  bool addsBegin = false, addsSpace = false;

private:
  class Pattern;
  enum class Kind : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };
  /// A prompt, and its tokens so far.
  struct Encoding {
    std::string_view prompt;
    std::vector<Token> tokens;
  };

  void readMerges(const Gguf &file, std::string_view pre);
  void readSpecialTokens(const Gguf &file);
  std::optional<Token> find(std::string_view piece) const;
  /// `piece` spells the prompt's byte at `origin`.
  void encodeByte(std::string_view piece, const char *origin, Encoding &encoding) const;
  void encodeSentence(std::string_view text, Encoding &encoding) const;
  void encodeWords(std::string_view text, std::size_t pattern, Encoding &encoding) const;

  bool isSentencePiece = false, prefersWholeWords = false;
  std::vector<std::string_view> pieces;
  std::vector<Kind> kinds;
  std::vector<double> scores;
  std::unordered_map<std::string_view, Token> ids;
  /// By "left right".
  std::unordered_map<std::string_view, std::uint32_t> mergeRanks;
  std::vector<Pattern> patterns;
  /// Longest first.
  std::vector<Token> specials;
  std::vector<Token> ends;
  std::optional<Token> unknown;
};

} // namespace kernelc::llm

#endif
