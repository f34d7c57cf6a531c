#include "Arguments.h"

#include "Tokenizer.h"

#include <CLI/CLI.hpp>

#include <filesystem>

namespace kernelc::llm {

void Arguments::checkIsNoOutput(const std::string &input) const {
  for (const std::string &output : {logitsFile, reportFile})
    if (std::error_code absent; std::filesystem::equivalent(output, input, absent))
      throw UsageError("the output would replace the input " + quote(input));
}

std::optional<Arguments> parseArguments(int argc, char **argv) {
  Arguments result;
  std::string randomFormat, mode;
  std::vector<std::uint32_t> shape;
  std::vector<std::string> settings;
  std::uint64_t seed = 0;

  CLI::App app("Runs a Llama, Qwen2 or Qwen3 model from a GGUF file.", "kernelc-llm");
  app.set_version_flag("--version", std::string("kernelc-llm ") + kc_version());
  auto add = [&](const char *name, auto &value, const char *placeholder, const char *help) {
    return app.add_option(name, value, help)->option_text(placeholder);
  };
  auto *model = add("MODEL", result.model, " ", "The GGUF file, or the first part of a split one");
  auto *prompt = add("-p,--prompt", result.prompt, "TEXT", "The text to continue");
  auto *file = add("-f,--prompt-file", result.promptFile, "FILE", "Read that text from a file");
  file->excludes(prompt);
  add("-n,--tokens", result.tokens, "N", "The most tokens to write (default: 256)");
  add("--temp", result.sampling.temperature, "T", "The temperature; 0 is greedy (default: 0.8)");
  add("--top-k", result.sampling.topK, "K", "Keep the K likeliest tokens; 0 is all (default: 40)");
  add("--top-p", result.sampling.topP, "P", "Keep that much probability (default: 0.95)");
  auto *seeded = add("--seed", seed, "S", "Repeat a sampled text (default: a new one each time)");
  app.add_flag("--ignore-end", result.ignoresEnd, "Go on past the token that ends a text");
  add("--pre", result.preTokenizer, "NAME", "How byte-level BPE cuts words (default: the file's)")
      ->check(CLI::IsMember(Tokenizer::preTokenizerNames()));
  add("--device", result.device, "D", "One of `kernelc devices` (default: auto)");
  add("--fp", mode, "MODE", "exact gives the same logits on every device (default: fast)")
      ->check(CLI::IsMember({"fast", "exact"}));
  add("--threads", result.threads, "N", "Workers on cpu and wasm (default: one for each core)")
      ->check(CLI::Range(0, 1024));
  add("--context", result.context, "N", "The most tokens in all (default: the model's)");
  add("--batch", result.batch, "N",
      "Prompt tokens to run at once (default: 64; 512 on matrix units)")
      ->check(CLI::Range(1, 1024));

  auto *tokenize = app.add_flag("--tokenize", result.tokenizes, "Only print the prompt's tokens");
  auto *perplexity = app.add_flag("--perplexity", result.measuresPerplexity,
                                  "Only print the prompt's perplexity, in contexts of 512");
  auto *logits = add("--logits", result.logitsFile, "FILE",
                     "Only write the logits after each token of the prompt, as f32");
  tokenize->excludes(perplexity, logits);
  perplexity->excludes(logits);
  auto *random = add("--random", randomFormat, "FORMAT",
                     "Time random Q8_0 or Q4_0 weights in Llama 3 8B's shape, with no file");
  random->check(CLI::IsMember({"Q8_0", "Q4_0"}))
      ->excludes(model, prompt, file, tokenize, perplexity);
  add("--random-shape", shape, "N,...", "Layers, width, hidden width, heads, key heads, vocabulary")
      ->delimiter(',')
      ->expected(6)
      ->needs(random);
  add("--random-prompt", result.randomPrompt, "N", "The prompt's length (default: 1)")
      ->check(CLI::Range(1, 8192))
      ->needs(random);
  app.add_flag("--profile", result.profiles, "Also time each stage of a step and of a batch");
  add("--report", result.reportFile, "FILE", "Also write the run's sizes and times, as JSON")
      ->excludes(tokenize);
  add("--tune", settings, "KEY=N,...", "Override the kernels' constants")
      ->delimiter(',')
      ->allow_extra_args(false);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError &error) {
    throw UsageError(error.what());
  }
  if (!*model && !*random)
    throw UsageError("a model is required");
  if (!std::isfinite(result.sampling.temperature) || result.sampling.temperature < 0)
    throw UsageError("--temp must be 0 or more");
  if (std::isnan(result.sampling.topP) || result.sampling.topP <= 0 || result.sampling.topP > 1)
    throw UsageError("--top-p must be above 0 and at most 1");
  result.checkIsNoOutput(result.promptFile);
  if (*seeded)
    result.seed = seed;
  result.isExact = mode == "exact";
  result.randomFormat = findFormat(randomFormat);
  if (!shape.empty())
    result.randomShape = {shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]};
  for (const std::string &setting : settings) {
    std::size_t equals = setting.find('=');
    if (equals == std::string::npos)
      throw UsageError("--tune takes KEY=VALUE, not " + quote(setting));
    result.tuning[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return result;
}

} // namespace kernelc::llm
