// `kernelc playground`: serves the page beside this file, and compiles for it. Kernels run in the
// browser only.
//
//   GET  /, /playground.js, /playground.css    read once at start, so no request names a file
//   GET  /targets                              a JSON list
//   POST /code?target=&kernel=&fp=             source in; JSON {code, diagnostics}
//   POST /bundle?target=&kernel=&fp=           source in; the bundle, or status 422 and why

#include "Commands.h"
#include "Data/Bytes.h"
#include "Data/Files.h"
#include "Failure.h"
#include "Json.h"
#include "kernelc/kernelc.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <system_error>

#include <netinet/in.h>

namespace kernelc::cli {
namespace {

constexpr const char *kAddress = "127.0.0.1";
constexpr ev_ssize_t kMaxSourceBytes = 1 << 20;
constexpr ev_ssize_t kMaxHeaderBytes = 64 << 10;

constexpr std::pair<const char *, const char *> kHeaders[] = {
    // The first two isolate the page, which gives it shared memory for Wasm's threads.
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Embedder-Policy", "require-corp"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src blob:; "
     "style-src 'self'; img-src data:; connect-src 'self'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
};

struct Response {
  int status = HTTP_OK;
  std::string body;
  const char *type = "text/plain; charset=utf-8";
};

std::string valueOf(const evkeyvalq *pairs, const char *key) {
  const char *value = evhttp_find_header(pairs, key);
  return value ? value : "";
}

class Query {
public:
  explicit Query(const char *text) { evhttp_parse_query_str(text ? text : "", &pairs); }
  Query(const Query &) = delete;
  Query &operator=(const Query &) = delete;
  ~Query() { evhttp_clear_headers(&pairs); }

  std::string operator[](const char *key) const { return valueOf(&pairs, key); }

private:
  evkeyvalq pairs{};
};

std::map<std::string, Response> readAssets() {
  std::filesystem::path folder =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() /
      "share/kernelc/playground";
  if (!pathExists(folder / "index.html"))
    throw Failure("the playground's page is not in " + quote(folder.string()) +
                      "; it is built when Node and npm's registry are at hand",
                  kNoDevice);
  auto asset = [&](const char *name, const char *type) {
    return Response{HTTP_OK, std::string(Bytes::ofFile(folder / name)), type};
  };
  std::vector<std::string> targets;
  for (const std::string &target : targetNames())
    targets.push_back(jsonString(target));
  return {{"/", asset("index.html", "text/html; charset=utf-8")},
          {"/playground.js", asset("playground.js", "text/javascript; charset=utf-8")},
          {"/playground.css", asset("playground.css", "text/css; charset=utf-8")},
          {"/targets", {HTTP_OK, jsonLines(targets), "application/json"}}};
}

/// Warnings and remarks are added to `diagnostics`.
std::string compile(std::string_view source, const Query &query, bool isBundle,
                    std::string &diagnostics) {
  Options options{{"imports", "std"}, {"cache", "0"}, {"remarks", "1"}};
  if (std::string mode = query["fp"]; !mode.empty())
    options.set("fp", mode);
  auto collect = [](kc_message_kind, const char *text, void *user) {
    static_cast<std::string *>(user)->append(text).append("\n");
  };
  options.onMessage(collect, &diagnostics);

  Kernel kernel = Module::fromSource(source, options, "playground.kc").kernel(query["kernel"]);
  std::string target = query["target"];
  return isBundle
             ? buildBundle({kernel}, target, options)
             : kernel.compile(target, target == "ir" ? KC_OUTPUT_IR : KC_OUTPUT_ASSEMBLY, options);
}

Response answerCompile(evhttp_request *request, bool isBundle) {
  evbuffer *body = evhttp_request_get_input_buffer(request);
  std::string_view source(reinterpret_cast<const char *>(evbuffer_pullup(body, -1)),
                          evbuffer_get_length(body));
  Query query(evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)));
  std::string code;
  std::string diagnostics;
  try {
    code = compile(source, query, isBundle, diagnostics);
  } catch (const Error &error) {
    if (isBundle)
      return {422, error.what()};
    diagnostics += error.what();
  }
  if (isBundle)
    return {HTTP_OK, code, "application/octet-stream"};
  return {HTTP_OK,
          jsonObject({{"code", jsonString(code)}, {"diagnostics", jsonString(diagnostics)}}),
          "application/json"};
}

class Server {
public:
  explicit Server(std::uint16_t wantedPort) : assets(readAssets()) {
    // libevent would print its own version of the error.
    event_set_log_callback([](int, const char *) {});
    evhttp_bound_socket *bound = evhttp_bind_socket_with_handle(http.get(), kAddress, wantedPort);
    sockaddr_in address{};
    socklen_t size = sizeof address;
    if (!bound || getsockname(evhttp_bound_socket_get_fd(bound),
                              reinterpret_cast<sockaddr *>(&address), &size) != 0)
      throw Failure("cannot listen on port " + std::to_string(wantedPort) + ": " +
                    std::generic_category().message(errno));
    port = ntohs(address.sin_port);
    evhttp_set_allowed_methods(http.get(), EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_body_size(http.get(), kMaxSourceBytes);
    evhttp_set_max_headers_size(http.get(), kMaxHeaderBytes);
    evhttp_set_gencb(http.get(), onRequest, this);
  }

  void run() {
    print("The playground is at http://" + withPort(kAddress) + "/ (Ctrl-C ends it)\n");
    flushStandardOutput();
    // A browser may hang up at any time.
    std::signal(SIGPIPE, SIG_IGN);
    event_base_dispatch(events.get());
  }

private:
  std::string withPort(const std::string &host) const {
    return port == 80 ? host : host + ":" + std::to_string(port);
  }

  /// Any web page can send requests to loopback. The Host header stops one whose own name has
  /// been pointed here, and the Origin header stops the others.
  bool isFromOurPage(evhttp_request *request) const {
    const evkeyvalq *headers = evhttp_request_get_input_headers(request);
    std::string host = valueOf(headers, "Host");
    std::string origin = valueOf(headers, "Origin");
    return (host == withPort(kAddress) || host == withPort("localhost")) &&
           (origin.empty() || origin == "http://" + host);
  }

  Response answer(evhttp_request *request) const {
    if (!isFromOurPage(request))
      return {403, "The playground answers only its own page, at http://" + withPort(kAddress)};
    const char *given = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    std::string path = given ? given : "";
    if (evhttp_request_get_command(request) == EVHTTP_REQ_POST) {
      if (path == "/code" || path == "/bundle")
        return answerCompile(request, path == "/bundle");
    } else if (auto asset = assets.find(path); asset != assets.end()) {
      return asset->second;
    }
    return {HTTP_NOTFOUND, "Not found"};
  }

  static void onRequest(evhttp_request *request, void *server) {
    Response response;
    try {
      response = static_cast<Server *>(server)->answer(request);
    } catch (const std::exception &error) {
      response = {HTTP_INTERNAL, error.what()};
    }
    evkeyvalq *headers = evhttp_request_get_output_headers(request);
    for (const auto &[name, value] : kHeaders)
      evhttp_add_header(headers, name, value);
    evhttp_add_header(headers, "Content-Type", response.type);
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(),
                 response.body.size());
    evhttp_send_reply(request, response.status, nullptr, nullptr);
  }

  std::map<std::string, Response> assets;
  std::unique_ptr<event_base, void (*)(event_base *)> events{event_base_new(), event_base_free};
  std::unique_ptr<evhttp, void (*)(evhttp *)> http{evhttp_new(events.get()), evhttp_free};
  std::uint16_t port = 0;
};

} // namespace

void playgroundCommand(const Invocation &invocation) {
  if (!kc_has_compiler())
    throw Failure("the playground needs the compiler, which this program lacks", kNoDevice);
  Server(invocation.port).run();
}

} // namespace kernelc::cli
