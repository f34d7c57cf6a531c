// The command line of `kernelc`. docs/cli.md is its manual.

#include "Commands.h"
#include "Data/Files.h"
#include "Failures.h"
#include "Text.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <cstdio>

using namespace kernelc::cli;

namespace {

constexpr const char *kArgumentHelp = R"(Arguments:
  a=2.5                       a scalar; p={1,[2,3]} a struct, v=1,2,3,4 a vector
  x=[TYPE:]SOURCE             a buffer. The type is needed if neither kernel nor file gives it.
  x=[TYPE:]30x40:SOURCE       the same elements in that shape, for a tensor
  A parameter with a default value may be left out.
Sources:
  in.npy  in.bin  model.safetensors:TENSOR  1,2,3  [[1,2],[3,4]]
  zeros:N  random:N[:SEED]  normal:N[:SEED]
  N is a length or a shape such as 30x40. A tensor needs none if other arguments give its sizes.)";

/// Takes one value at a time, so that the flag never swallows the arguments after it.
CLI::Option *addRepeatable(CLI::App &command, const std::string &flag,
                           std::vector<std::string> &values, const std::string &valueName,
                           const std::string &help) {
  return command.add_option(flag, values, help)->allow_extra_args(false)->type_name(valueName);
}

CLI::App &addCommand(CLI::App &app, const std::string &name, const std::string &help,
                     void (*run)(const Invocation &), const Invocation &given) {
  return *app.add_subcommand(name, help)->callback([run, &given] { run(given); });
}

void addSourceFlags(CLI::App &command, Invocation &given) {
  command.add_option("FILE", given.file, "A .kc source, a bundle, or .mlir")->required();
  command.add_option("--kernel", given.kernel, "The kernel, if the file has several")
      ->type_name("NAME");
  addRepeatable(command, "-D", given.defines, "NAME=VALUE", "Give a generic parameter");
  addRepeatable(command, "-I", given.includes, "DIR", "Look for imports here too");
  command.add_option("--fp", given.fp, "The mode of kernels without @fp (default: precise)")
      ->check(CLI::IsMember({"fast", "precise", "exact"}));
  command.add_option("--arch", given.arch, "The processor, such as sm_90 or x86-64-v3");
  addRepeatable(command, "--without", given.without, "FEATURE,...",
                "Hide and so emulate: " + join(kernelc::featureNames(), " "))
      ->delimiter(',');
  command.add_flag("--remarks", given.remarks, "Say where a slow path is taken, and why");
}

void addLaunchFlags(CLI::App &command, Invocation &given, const std::string &deviceHelp) {
  addSourceFlags(command, given);
  command.add_option("ARG", given.arguments, "NAME=VALUE for each parameter");
  addRepeatable(command, "--device", given.devices, "NAME[:N]", deviceHelp)->delimiter(',');
  command.add_option("--grid", given.grid, "Replace the kernel's default grid")
      ->type_name("X[,Y[,Z]]");
  command
      .add_option_function<std::uint32_t>(
          "--threads", [&given](std::uint32_t count) { given.threads = count; },
          "Workers on cpu and wasm (default: one for each core)")
      ->type_name("N");
  command.footer(kArgumentHelp);
}

void addToleranceFlag(CLI::App &command, Invocation &given) {
  auto set = [&given](double tolerance) {
    if (!std::isfinite(tolerance) || tolerance < 0)
      throw CLI::ValidationError("--tolerance", "expected a finite number that is 0 or more");
    given.tolerance = tolerance;
  };
  command.add_option_function<double>(
      "--tolerance", set, "The relative error allowed where the mode does not promise equal bits");
}

void declareCommands(CLI::App &app, Invocation &given) {
  CLI::App &compile = addCommand(app, "compile", "Compile to one target's code, or a bundle",
                                 compileCommand, given);
  addSourceFlags(compile, given);
  addRepeatable(compile, "--target", given.targets, "T,...", join(kernelc::targetNames(), " "))
      ->delimiter(',');
  compile
      .add_option("-o,--output", given.output,
                  "The file to write, or the folder for a recipe; NAME.kcb is a bundle")
      ->type_name("OUT");
  compile.add_option("--emit", given.emit, "Print an earlier stage, or the code as text")
      ->check(CLI::IsMember({"ir", "llvm", "asm"}));
  addRepeatable(compile, "--instance", given.instances, "'NAME<...>'",
                "An instance of a generic kernel; repeat it to fill a bundle");
  compile
      .add_option("--dts", given.declarations, "Also write the bundle's TypeScript declarations")
      ->type_name("NAME.d.ts");
  compile.add_option("--pyi", given.stub, "Also write the bundle's Python type stub")
      ->type_name("NAME.pyi");

  CLI::App &run = addCommand(app, "run", "Run a kernel on one device", runCommand, given);
  addLaunchFlags(run, given, "The device (default: auto, the fastest that can run the kernel)");
  addRepeatable(run, "--save", given.saves, "NAME=PATH",
                "Write a buffer as .npy, .bin or .safetensors instead of printing it");
  run.add_flag("--check", given.check,
               "Interpret, and report races, bad indices and unwritten shared memory");

  CLI::App &verify = addCommand(
      app, "verify", "Run on every device and compare with the interpreter", verifyCommand, given);
  addLaunchFlags(verify, given, "The devices, separated by commas (default: all)");
  addToleranceFlag(verify, given);

  CLI::App &bench = addCommand(app, "bench", "Time a kernel on every device", benchCommand, given);
  addLaunchFlags(bench, given, "The devices, separated by commas (default: all but ref)");
  bench.add_flag("--json", given.json, "Print JSON");

  CLI::App &tune =
      addCommand(app, "tune", "Find a kernel's fastest constants on a device, and remember them",
                 tuneCommand, given);
  addLaunchFlags(tune, given, "The device (default: auto, the fastest that can run the kernel)");
  // A launch that gives its own grid is never tuned.
  tune.remove_option(tune.get_option("--grid"));
  CLI::Option *tries = addRepeatable(tune, "--try", given.tries, "NAME=V1,V2,...",
                                     "The values to try for a constant; repeat it for several");
  addToleranceFlag(tune, given);
  CLI::Option *json = tune.add_flag("--json", given.json, "Print JSON");
  tune.add_flag("--forget", given.forget, "Remove the remembered result, and search nothing")
      ->excludes(tries, json);

  addCommand(app, "devices", "List the devices", devicesCommand, given)
      .add_flag("--json", given.json, "Print JSON");

  addCommand(app, "playground", "Serve a page that edits and runs kernels", playgroundCommand,
             given)
      .add_option("--port", given.port, "The port on 127.0.0.1 (default: any free one)")
      ->type_name("N");
}

void report(const Notice &message) { std::fputs(message.line("error").c_str(), stderr); }

int reportUsage(const CLI::App &app, const CLI::ParseError &error, const char *firstArgument) {
  std::vector<CLI::App *> commands = app.get_subcommands();
  if (commands.empty() && !firstArgument) {
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }
  report({commands.empty() ? "there is no command " + quote(firstArgument) : error.what()});
  std::fprintf(stderr, "Run 'kernelc %s--help' for usage.\n",
               commands.empty() ? "" : (commands[0]->get_name() + " ").c_str());
  return kBadUsage;
}

int runTool(int argc, char **argv) {
  Invocation given;
  CLI::App app("Compiles kernels, and runs them with the same results on every device.", "kernelc");
  app.set_version_flag("--version", std::string("kernelc ") + kc_version());
  app.require_subcommand(1);
  declareCommands(app, given);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
  } catch (const CLI::ParseError &error) {
    return reportUsage(app, error, argv[1]);
  }
  flushStandardOutput();
  return kSuccess;
}

} // namespace

int main(int argc, char **argv) {
  handleSignals();
  try {
    return runTool(argc, argv);
  } catch (const Failure &failure) {
    std::fflush(stdout);
    for (const Notice &message : failure.messages)
      report(message);
    return failure.status;
  } catch (const kernelc::Error &error) {
    std::fflush(stdout);
    report(noticeOf(error));
    return exitStatusOf(error);
  } catch (const std::bad_alloc &) {
    report({"out of memory"});
  } catch (const std::exception &error) {
    report({error.what()});
  }
  return kBadInput;
}
