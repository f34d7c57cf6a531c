#include "Tokenizer.h"

#include "Failure.h"
#include "Keys.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <queue>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace kernelc::llm {
namespace {

/// U+2581, which stands for a space in SentencePiece.
constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

constexpr const char *kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char *kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char *kQwen2Words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// How byte-level BPE cuts text into words: by each pattern in turn.
struct PreTokenizer {
  std::string_view name;
  std::array<const char *, 2> patterns;
  /// Then a word that is in the vocabulary is not merged, and a text has a beginning token.
  bool isLlama3 = false;
};

constexpr PreTokenizer kPreTokenizers[] = {
    {"gpt-2", {kGpt2Words}},
    {"llama-bpe", {kLlama3Words}, true},
    {"llama3", {kLlama3Words}, true},
    {"llama-v3", {kLlama3Words}, true},
    {"qwen2", {kQwen2Words}},
    {"deepseek-r1-qwen", {kQwen2Words}},
    {"smollm", {R"(\p{N})", kGpt2Words}},
};

/// Chat models end a turn with one of these, which not every file declares.
constexpr const char *kEndPieces[] = {"<|endoftext|>",      "<|end_of_text|>",
                                      "<|eot_id|>",         "<|eom_id|>",
                                      "<|im_end|>",         "<|end|>",
                                      "<end_of_turn>",      "<EOT>",
                                      "<end_of_utterance>", "<｜end▁of▁sentence｜>"};

std::string hexadecimal(char byte) {
  std::array<char, 8> text{};
  std::snprintf(text.data(), text.size(), "0x%02X", static_cast<std::uint8_t>(byte));
  return text.data();
}

/// Byte-level BPE spells each byte as a visible character: itself, or the next from U+0100 on.
struct ByteAlphabet {
  ByteAlphabet() {
    unsigned next = 0x100;
    for (unsigned byte = 0; byte < 0x100; ++byte) {
      bool isVisible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      unsigned code = isVisible ? byte : next++;
      if (code < 0x80)
        spellings[byte] = {static_cast<char>(code)};
      else
        spellings[byte] = {static_cast<char>(0xC0 | code >> 6),
                           static_cast<char>(0x80 | (code & 63))};
      bytes[spellings[byte]] = static_cast<char>(byte);
    }
  }

  std::array<std::string, 0x100> spellings;
  std::unordered_map<std::string_view, char> bytes;
};

const ByteAlphabet &byteAlphabet() {
  static const ByteAlphabet kAlphabet;
  return kAlphabet;
}

/// A byte that starts no UTF-8 sequence is a character of its own.
std::vector<std::string_view> splitCharacters(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    std::size_t most = std::countl_one(static_cast<std::uint8_t>(text[0])), length = 1;
    while (length < most && length < text.size() && (text[length] & 0xC0) == 0x80)
      ++length;
    characters.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return characters;
}

/// Starts from characters, and keeps joining the two neighbours that cost least, leftmost first.
/// `costOf(left, right)` gives nothing for a pair that cannot be joined.
template <class Cost>
std::vector<std::string_view> mergePairs(std::string_view text, Cost costOf) {
  std::vector<std::string_view> parts = splitCharacters(text);
  const std::size_t none = parts.size();
  std::vector<std::size_t> previous(none), next(none);
  // The cost, the left part and the joined length. If that has changed, the candidate is stale.
  using Candidate = std::tuple<double, std::size_t, std::size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  auto consider = [&](std::size_t left) {
    if (left == none || next[left] == none)
      return;
    if (std::optional<double> cost = costOf(parts[left], parts[next[left]]))
      candidates.emplace(*cost, left, parts[left].size() + parts[next[left]].size());
  };
  for (std::size_t i = 0; i < none; ++i) {
    previous[i] = i ? i - 1 : none;
    next[i] = i + 1;
    consider(i);
  }
  while (!candidates.empty()) {
    auto [cost, left, length] = candidates.top();
    candidates.pop();
    std::size_t right = next[left];
    if (parts[left].empty() || right == none || parts[left].size() + parts[right].size() != length)
      continue;
    parts[left] = {parts[left].data(), length};
    parts[right] = {};
    next[left] = next[right];
    if (next[left] != none)
      previous[next[left]] = left;
    consider(previous[left]);
    consider(left);
  }
  std::erase(parts, std::string_view());
  return parts;
}

} // namespace

class Tokenizer::Pattern {
public:
  explicit Pattern(const char *source) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source), PCRE2_ZERO_TERMINATED,
                             PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &error, &offset,
                             nullptr),
               pcre2_code_free);
    if (!code)
      throw Failure("this build of PCRE2 has no Unicode support");
    // The interpreter would validate the rest of the text again for each word.
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  }

  /// The matches, and what lies between them.
  std::vector<std::string_view> split(std::string_view text) const {
    std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    std::vector<std::string_view> parts;
    for (std::size_t done = 0; done < text.size();) {
      int status = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                               done, PCRE2_NOTEMPTY, match.get(), nullptr);
      if (status < 0 && status != PCRE2_ERROR_NOMATCH)
        throw Failure("the text cannot be split into words at byte " + std::to_string(done));
      const PCRE2_SIZE *found = pcre2_get_ovector_pointer(match.get());
      for (std::size_t end : {status < 0 ? done : found[0], status < 0 ? text.size() : found[1]}) {
        if (end > done)
          parts.push_back(text.substr(done, end - done));
        done = end;
      }
    }
    return parts;
  }

private:
  std::shared_ptr<pcre2_code> code;
};

Tokenizer::~Tokenizer() = default;

std::vector<std::string> Tokenizer::preTokenizerNames() {
  std::vector<std::string> names;
  for (const PreTokenizer &pre : kPreTokenizers)
    names.emplace_back(pre.name);
  return names;
}

Tokenizer::Tokenizer(const Gguf &file, std::string_view pre)
    : pieces(file.strings("tokenizer.ggml.tokens")) {
  std::string_view model = file.string("tokenizer.ggml.model").value_or("none");
  if (model != "llama" && model != "gpt2")
    throw Failure("the tokenizer " + quote(model) +
                  " is not supported; 'llama' (SentencePiece) and 'gpt2' (byte-level BPE) are");
  if (pieces.empty())
    throw Failure("the file has no vocabulary");
  checkTokenizerKeys(file);
  isSentencePiece = addsBegin = model == "llama";
  addsSpace = file.integer("tokenizer.ggml.add_space_prefix").value_or(isSentencePiece);
  if (addsSpace && !isSentencePiece)
    throw Failure("the key 'tokenizer.ggml.add_space_prefix' is not supported for byte-level BPE");
  if (!pre.empty() && isSentencePiece)
    throw Failure("--pre is for byte-level BPE, and this tokenizer is SentencePiece");

  std::vector<double> types = file.numbers("tokenizer.ggml.token_type");
  scores = file.numbers("tokenizer.ggml.scores");
  if ((!types.empty() && types.size() != size()) || (!scores.empty() && scores.size() != size()))
    throw Failure("the vocabulary's scores or types do not match its tokens");
  if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); }))
    throw Failure("the vocabulary has a score that is not a number");
  types.resize(size());
  scores.resize(size());
  ids.reserve(size());
  for (Token token = 0; token < size(); ++token) {
    ids[pieces[token]] = token;
    bool isKnown = types[token] >= 1 && types[token] <= static_cast<double>(Kind::Byte);
    Kind kind = kinds.emplace_back(isKnown ? Kind(static_cast<int>(types[token])) : Kind::Normal);
    if (kind >= Kind::Unknown && kind <= Kind::UserDefined && !pieces[token].empty())
      specials.push_back(token);
  }
  std::ranges::sort(specials, std::greater(), [&](Token t) { return pieces[t].size(); });
  if (!isSentencePiece)
    readMerges(file, pre);
  readSpecialTokens(file);
}

void Tokenizer::readSpecialTokens(const Gguf &file) {
  // Files mark a token that they lack with an id out of range.
  auto named = [&](const std::string &name, double usual) -> std::optional<Token> {
    double id =
        file.number("tokenizer.ggml." + name + "_token_id").value_or(isSentencePiece ? usual : -1);
    return id >= 0 && id < static_cast<double>(size()) ? std::optional(Token(id)) : std::nullopt;
  };
  unknown = named("unknown", 0);
  begin = named("bos", 1);
  for (std::optional<Token> end : {named("eos", 2), named("eot", -1), named("eom", -1)})
    if (end)
      ends.push_back(*end);
  for (double id : file.numbers("tokenizer.ggml.eos_token_ids"))
    if (id >= 0 && id < static_cast<double>(size()))
      ends.push_back(static_cast<Token>(id));
  for (const char *piece : kEndPieces)
    if (std::optional<Token> end = find(piece))
      ends.push_back(*end);
  // In some vocabularies this one is a tag of HTML.
  if (std::optional<Token> end = find("</s>"); end && kinds[*end] == Kind::Control)
    ends.push_back(*end);
  addsBegin = begin && file.integer("tokenizer.ggml.add_bos_token").value_or(addsBegin);
}

void Tokenizer::readMerges(const Gguf &file, std::string_view name) {
  if (name.empty())
    name = file.string("tokenizer.ggml.pre").value_or("default");
  const auto *pre = std::ranges::find(kPreTokenizers, name, &PreTokenizer::name);
  if (pre == std::end(kPreTokenizers)) {
    // A wrong one gives likely tokens and a worse model, so there is no guessing.
    std::string message = name == "default"
                              ? "the file names no pre-tokenizer in 'tokenizer.ggml.pre'"
                              : "the pre-tokenizer " + quote(name) + " is not supported";
    message += "; give the model's with --pre, if it is one of";
    for (const std::string &known : preTokenizerNames())
      message += " " + known;
    throw Failure(message);
  }
  for (const char *pattern : pre->patterns)
    if (pattern)
      patterns.emplace_back(pattern);
  prefersWholeWords = addsBegin = pre->isLlama3;
  std::uint32_t rank = 0;
  for (std::string_view merge : file.strings("tokenizer.ggml.merges"))
    mergeRanks.emplace(merge, rank++);
}

std::optional<Token> Tokenizer::find(std::string_view piece) const {
  auto found = ids.find(piece);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

void Tokenizer::encodeByte(std::string_view piece, const char *origin, Encoding &encoding) const {
  std::optional<Token> token = find(piece);
  if (!token)
    token = unknown;
  if (!token)
    throw Failure("the vocabulary has no token for the byte " + hexadecimal(*origin) +
                  " at offset " + std::to_string(origin - encoding.prompt.data()) +
                  " of the prompt");
  encoding.tokens.push_back(*token);
}

void Tokenizer::encodeSentence(std::string_view text, Encoding &encoding) const {
  std::string marked(addsSpace ? kSpaceMark : "");
  // The byte of the text that each byte of `marked` stands for.
  std::vector<const char *> origins(marked.size(), text.data());
  for (const char &c : text) {
    marked += c == ' ' ? kSpaceMark : std::string_view(&c, 1);
    origins.resize(marked.size(), &c);
  }
  auto costOf = [&](std::string_view left, std::string_view right) {
    std::optional<Token> joined = find({left.data(), left.size() + right.size()});
    return joined ? std::optional(-scores[*joined]) : std::nullopt;
  };
  for (std::string_view part : mergePairs(marked, costOf)) {
    if (std::optional<Token> token = find(part)) {
      encoding.tokens.push_back(*token);
      continue;
    }
    for (const char &byte : part)
      encodeByte("<" + hexadecimal(byte) + ">", origins[&byte - marked.data()], encoding);
  }
}

void Tokenizer::encodeWords(std::string_view text, std::size_t pattern, Encoding &encoding) const {
  if (pattern < patterns.size()) {
    for (std::string_view part : patterns[pattern].split(text))
      encodeWords(part, pattern + 1, encoding);
    return;
  }
  std::string word;
  for (char byte : text)
    word += byteAlphabet().spellings[static_cast<std::uint8_t>(byte)];
  if (std::optional<Token> whole = prefersWholeWords ? find(word) : std::nullopt) {
    encoding.tokens.push_back(*whole);
    return;
  }
  auto costOf = [&](std::string_view left, std::string_view right) {
    auto found = mergeRanks.find(std::string(left).append(" ").append(right));
    return found == mergeRanks.end() ? std::nullopt : std::optional<double>(found->second);
  };
  // Each character of the word spells one byte of the text.
  const char *origin = text.data();
  for (std::string_view part : mergePairs(word, costOf)) {
    std::vector<std::string_view> characters = splitCharacters(part);
    if (std::optional<Token> token = find(part))
      encoding.tokens.push_back(*token);
    else
      for (std::size_t i = 0; i < characters.size(); ++i)
        encodeByte(characters[i], origin + i, encoding);
    origin += characters.size();
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  Encoding encoding{.prompt = text, .tokens = {}};
  while (!text.empty()) {
    std::size_t plain = 0;
    auto special = specials.end();
    for (; plain < text.size(); ++plain) {
      special = std::ranges::find_if(
          specials, [&](Token token) { return text.substr(plain).starts_with(pieces[token]); });
      if (special != specials.end())
        break;
    }
    if (plain && isSentencePiece)
      encodeSentence(text.substr(0, plain), encoding);
    else if (plain)
      encodeWords(text.substr(0, plain), 0, encoding);
    text.remove_prefix(plain);
    if (special != specials.end()) {
      encoding.tokens.push_back(*special);
      text.remove_prefix(pieces[*special].size());
    }
  }
  return encoding.tokens;
}

std::string Tokenizer::decode(Token token) const {
  if (token >= size() || kinds[token] == Kind::Control || kinds[token] == Kind::Unused)
    return {};
  std::string_view piece = pieces[token];
  if (kinds[token] == Kind::Byte && piece.size() == 6) {
    std::uint8_t byte = 0;
    std::from_chars(&piece[3], &piece[5], byte, 16);
    return {static_cast<char>(byte)};
  }
  if (kinds[token] == Kind::UserDefined && !isSentencePiece)
    return std::string(piece);
  std::string text;
  for (std::string_view character : splitCharacters(piece)) {
    auto byte = byteAlphabet().bytes.find(character);
    if (isSentencePiece && character == kSpaceMark)
      text += ' ';
    else if (!isSentencePiece && byte != byteAlphabet().bytes.end())
      text += byte->second;
    else
      text += character;
  }
  return text;
}

bool Tokenizer::endsText(Token token) const { return std::ranges::count(ends, token) != 0; }

} // namespace kernelc::llm
