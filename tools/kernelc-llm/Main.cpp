// kernelc-llm: runs a language model on any device, through the public API alone.

#include "Arguments.h"
#include "ModelFiles.h"
#include "Tokenizer.h"
#include "Transformer.h"

#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <unistd.h>

namespace kernelc::llm {
namespace {

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

double mebibytes(std::uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

File openFile(const std::string &path, const char *mode) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file)
    throw Failure(path + ": " + std::strerror(errno));
  return file;
}

void write(std::FILE *file, const std::string &name, const void *data, std::size_t bytes) {
  if (std::fwrite(data, 1, bytes, file) != bytes || std::fflush(file) != 0)
    throw Failure(name + ": " + std::strerror(errno));
}

void print(std::string_view text) { write(stdout, "standard output", text.data(), text.size()); }

std::string readText(const std::string &path) {
  File file = openFile(path, "rb");
  std::string text;
  for (int c = std::getc(file.get()); c != EOF; c = std::getc(file.get()))
    text += static_cast<char>(c);
  if (std::ferror(file.get()))
    throw Failure(path + ": " + std::strerror(errno));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

bool areFinite(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); });
}

/// `position` counts tokens from 0.
[[noreturn]] void refuseLogits(std::size_t position) {
  throw Failure("the model gave logits that are not finite at position " +
                std::to_string(position) + "; its weights are damaged, or its values overflow");
}

/// 0 if the system does not say.
std::uint64_t peakHostBytes() {
  // Unlike getrusage, this does not count the process that started this one.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("VmHWM:"))
      return std::stoull(line.substr(6)) * 1024;
  return 0;
}

struct Phase {
  std::uint32_t tokens = 0;
  double seconds = 0;
};

class Session {
public:
  explicit Session(const Arguments &arguments) : arguments(arguments) {}

  void run() {
    readModel();
    readPrompt();
    if (arguments.tokenizes)
      return printTokens();
    if (arguments.measuresPerplexity)
      printPerplexity();
    else if (!arguments.logitsFile.empty())
      writeLogits();
    else
      generate();
    if (arguments.profiles)
      printProfile();
    const std::uint64_t peak = peakHostBytes();
    if (peak)
      std::fprintf(stderr, "peak host memory: %.1f MiB\n", mebibytes(peak));
    if (!arguments.reportFile.empty())
      writeReport(peak);
  }

private:
  void readModel() {
    if (arguments.randomFormat) {
      model = Model::random(arguments.randomShape, *arguments.randomFormat);
      return;
    }
    try {
      files = std::make_unique<ModelFiles>(arguments.model);
      if (!arguments.tokenizes) {
        files->openOtherParts();
        model = Model::read(files->contents());
      }
      tokenizer = std::make_unique<Tokenizer>(files->contents(), arguments.preTokenizer);
    } catch (const Failure &failure) {
      throw Failure(arguments.model + ": " + failure.what());
    }
    for (const MappedFile &part : files->parts())
      arguments.checkIsNoOutput(part.path());
  }

  void readPrompt() {
    if (!tokenizer) {
      for (std::uint32_t i = 0; i < arguments.randomPrompt; ++i)
        prompt.push_back(i % model.shape.vocabulary);
      return;
    }
    prompt = tokenizer->encode(arguments.promptFile.empty() ? arguments.prompt
                                                            : readText(arguments.promptFile));
    // A model needs some token to start from, and a chat's prompt may spell that one out.
    std::optional<Token> begin = tokenizer->begin;
    if (begin && (prompt.empty() ? tokenizer->addsBegin || !arguments.tokenizes
                                 : tokenizer->addsBegin && prompt[0] != *begin))
      prompt.insert(prompt.begin(), *begin);
  }

  void printTokens() const {
    std::string line;
    for (Token token : prompt)
      line += (line.empty() ? "" : " ") + std::to_string(token);
    print(line + "\n");
  }

  void printProfile() const {
    auto printStages = [&](const char *label, std::uint32_t tokens, Stage last) {
      for (int stage = 0; stage <= static_cast<int>(last); ++stage)
        std::fprintf(stderr, "%s %s: %.1f us\n", label, kStageNames[stage],
                     1e6 * transformer->time(static_cast<Stage>(stage), tokens));
    };
    printStages("stage", 1, Stage::Advance);
    if (batch > 1)
      printStages("batch", batch, Stage::Down);
  }

  /// docs/llm.md lists the keys.
  void writeReport(std::uint64_t peak) const {
    std::ostringstream json;
    const char *separator = "{";
    auto add = [&](const char *key, const auto &value) {
      json << std::exchange(separator, ",") << "\n  " << std::quoted(key) << ": " << value;
    };
    json << std::boolalpha;
    add("device", std::quoted(device.info().name));
    add("load_seconds", loadSeconds);
    add("weight_bytes_per_step", transformer->weightBytesPerStep());
    add("cache_bytes", transformer->cacheBytes());
    add("batch_tokens", batch);
    add("is_tiled", transformer->isTiled(batch));
    add("prompt_tokens", prompting.tokens);
    add("prompt_seconds", prompting.seconds);
    add("decoding_tokens", decoding.tokens);
    add("decoding_seconds", decoding.seconds);
    add("peak_host_bytes", peak);
    const std::string text = json.str() + "\n}\n";
    write(openFile(arguments.reportFile, "wb").get(), arguments.reportFile, text.data(),
          text.size());
  }

  /// The context, which the prompt must fit.
  std::uint32_t checkedContext() const {
    std::uint32_t context = arguments.context ? arguments.context : model.shape.context;
    if (prompt.empty())
      throw Failure("the prompt is empty, and the model has no token that begins a text");
    if (prompt.size() > context)
      throw Failure("the prompt has " + std::to_string(prompt.size()) +
                    " tokens, but the context holds " + std::to_string(context) +
                    "; --context changes that");
    return context;
  }

  std::uint32_t largestBatch(const Tuning &tuning, bool hasBatchLogits) const {
    if (arguments.batch)
      return arguments.batch;
    if (!hasBatchLogits)
      return tuning.defaultBatch();
    std::uint64_t rows = device.info().max_view_bytes / sizeof(float) / model.shape.vocabulary;
    return std::clamp<std::uint64_t>(rows, 1, tuning.defaultBatch());
  }

  /// Also prepares to run `batched` tokens in batches.
  void load(std::uint32_t context, std::uint32_t batched, bool hasBatchLogits) {
    model.checkWindow(context);
    Stopwatch stopwatch;
    device = Device::open(arguments.device, {{"threads", std::to_string(arguments.threads)}});
    std::fprintf(stderr, "device: %s (%s)\n", device.info().name, device.info().description);
    int shown = 0;
    auto onProgress = [&, isTerminal = isatty(STDERR_FILENO)](double fraction) {
      int percent = static_cast<int>(100 * fraction);
      if (percent < shown + (isTerminal ? 1 : 25))
        return;
      shown = isTerminal ? percent : percent - percent % 25;
      std::fprintf(stderr, "loading: %d%%%c", shown, isTerminal ? '\r' : '\n');
    };
    Tuning tuning(device.info(), arguments.isExact, arguments.tuning);
    batch = std::clamp(batched, 1U, largestBatch(tuning, hasBatchLogits));
    transformer = std::make_unique<Transformer>(
        model, device, tuning, Transformer::Limits{context, batch, hasBatchLogits}, onProgress);
    for (std::uint32_t first = 0; first < batched; first += batch)
      transformer->prepare(std::min(batch, batched - first), first);
    if (!hasBatchLogits) {
      // Late steps may have a graph of their own.
      transformer->prepare(1, context - 1);
      // One step pages the weights in and lets the driver finish its own compiling.
      transformer->continueGreedily(prompt[0], 0, 1);
    }
    loadSeconds = stopwatch.seconds();
    std::fprintf(stderr, "loaded in %.2f s: %.1f MiB of %sweights a step, %.1f MiB of KV cache\n",
                 loadSeconds, mebibytes(transformer->weightBytesPerStep()),
                 tokenizer ? "" : "random ", mebibytes(transformer->cacheBytes()));
    if (transformer->isTiled(batch))
      std::fprintf(stderr, "batches of %u tokens run in tiles\n", batch);
  }

  /// Runs `tokens` from position 0, and calls `afterBatch(first, count)` after each batch.
  template <class Callback>
  void runBatches(std::span<const Token> tokens, Callback afterBatch) {
    for (std::uint32_t first = 0; first < tokens.size(); first += batch) {
      std::uint32_t count = std::min<std::size_t>(batch, tokens.size() - first);
      transformer->run(tokens.subspan(first, count), first);
      afterBatch(first, count);
    }
  }

  void generate() {
    // The prompt's last token is the input of the first step.
    const std::uint32_t context = checkedContext(), start = prompt.size() - 1;
    const std::uint32_t most = std::min(arguments.tokens, context - start);
    load(start + std::max(most, 1U), start, false);

    auto runPrompt = [&] {
      runBatches(std::span(prompt).first(start), [](std::uint32_t, std::uint32_t) {});
      device.finish();
    };
    // Random weights are only for timing, and a driver may put off work until a graph first runs.
    if (!tokenizer)
      runPrompt();
    Stopwatch reading;
    runPrompt();
    prompting = {start, reading.seconds()};

    std::mt19937_64 random(arguments.seed ? *arguments.seed : std::random_device()());
    Stopwatch writing;
    Token token = prompt.back();
    std::uint32_t steps = 0;
    bool hasEnded = false;
    while (steps < most && !hasEnded) {
      // Waiting for a GPU is dear, so greedy steps go in bursts that are too short to notice.
      constexpr double kBurstSeconds = 0.04, kLongestBurst = 32;
      double affordable = std::clamp(kBurstSeconds * steps / writing.seconds(), 1.0, kLongestBurst);
      std::uint32_t burst = std::min(static_cast<std::uint32_t>(affordable), most - steps);
      for (Token next : nextTokens(token, start + steps, burst, random)) {
        if (next == Transformer::kNoToken)
          refuseLogits(start + steps);
        token = next;
        ++steps;
        hasEnded = tokenizer && !arguments.ignoresEnd && tokenizer->endsText(token);
        if (hasEnded)
          break;
        print(spell(token, start + steps == 1));
      }
    }
    decoding = {steps, writing.seconds()};
    print("\n");

    if (!hasEnded && most < arguments.tokens)
      std::fprintf(stderr, "stopped: the context of %u tokens is full\n", context);
    if (start)
      std::fprintf(stderr, "prompt: %u tokens, %.2f tokens/s\n", start, start / prompting.seconds);
    if (steps)
      std::fprintf(stderr, "decoding: %u tokens, %.2f tokens/s\n", steps, steps / decoding.seconds);
  }

  /// Between one and `most` of the tokens that follow `token`.
  std::vector<Token> nextTokens(Token token, std::uint32_t position, std::uint32_t most,
                                std::mt19937_64 &random) {
    if (arguments.sampling.temperature == 0)
      return transformer->continueGreedily(token, position, most);
    transformer->run({&token, 1}, position);
    std::vector<float> logits = transformer->logits(1);
    return {areFinite(logits) ? sample(logits, arguments.sampling, random) : Transformer::kNoToken};
  }

  std::string spell(Token token, bool startsText) const {
    if (!tokenizer)
      return std::to_string(token) + " ";
    std::string text = tokenizer->decode(token);
    bool hasAddedSpace = startsText && tokenizer->addsSpace && prompt[0] == tokenizer->begin;
    return text.substr(hasAddedSpace && text.starts_with(' ') ? 1 : 0);
  }

  void writeLogits() {
    checkedContext();
    load(prompt.size(), prompt.size(), true);
    File file = openFile(arguments.logitsFile, "wb");
    // The file is finished first, since it shows where a broken model goes wrong.
    std::optional<std::uint32_t> broken;
    runBatches(prompt, [&](std::uint32_t first, std::uint32_t count) {
      std::vector<float> logits = transformer->logits(count);
      write(file.get(), arguments.logitsFile, logits.data(), logits.size() * sizeof(float));
      for (std::uint32_t i = 0; i < count && !broken; ++i)
        if (!areFinite(rowOf(logits, i)))
          broken = first + i;
    });
    if (broken)
      refuseLogits(*broken);
  }

  std::span<const float> rowOf(std::span<const float> logits, std::size_t row) const {
    return logits.subspan(row * model.shape.vocabulary, model.shape.vocabulary);
  }

  // As llama-perplexity has it: the text is cut into whole contexts, and only the second half of
  // each is scored.
  void printPerplexity() {
    const std::uint32_t context = arguments.context ? std::max(arguments.context, 4U) : 512;
    if (prompt.size() < context)
      throw Failure("perplexity needs a whole context of " + std::to_string(context) +
                    " tokens, but the text has " + std::to_string(prompt.size()));
    load(context, context, true);
    double loss = 0, scored = 0;
    for (std::size_t start = 0; start + context <= prompt.size(); start += context) {
      std::span chunk = std::span(prompt).subspan(start, context);
      if (tokenizer->addsBegin)
        chunk[0] = prompt[0];
      if (std::ranges::max(chunk) >= model.shape.vocabulary)
        throw Failure("the tokenizer has more tokens than the model");
      runBatches(chunk, [&](std::uint32_t first, std::uint32_t count) {
        std::vector<float> logits = transformer->logits(count);
        for (std::size_t i = std::max(first, context / 2); i < std::min(first + count, context - 1);
             ++i, ++scored) {
          std::span row = rowOf(logits, i - first);
          if (!areFinite(row))
            refuseLogits(start + i);
          double top = std::ranges::max(row), total = 0;
          for (float logit : row)
            total += std::exp(logit - top);
          loss += std::log(total) + top - row[chunk[i + 1]];
        }
      });
    }
    print(std::to_string(std::exp(loss / scored)) + "\n");
  }

  const Arguments &arguments;
  std::unique_ptr<ModelFiles> files;
  std::unique_ptr<Tokenizer> tokenizer;
  Model model;
  std::vector<Token> prompt;
  Device device;
  std::unique_ptr<Transformer> transformer;
  std::uint32_t batch = 1;
  double loadSeconds = 0;
  Phase prompting, decoding;
};

} // namespace
} // namespace kernelc::llm

int main(int argc, char **argv) {
  using namespace kernelc::llm;
  try {
    if (std::optional<Arguments> arguments = parseArguments(argc, argv))
      Session(*arguments).run();
    return 0;
  } catch (const UsageError &error) {
    std::fprintf(stderr, "kernelc-llm: error: %s\nRun with --help for the options.\n",
                 error.what());
    return 2;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "kernelc-llm: error: %s\n", error.what());
    return 1;
  }
}
