#include "UnknownNames.h"

#include "Builtins.h"

namespace kernelc::sema {
namespace {

using Row = std::pair<StringRef, StringRef>;

// clang-format off
constexpr Row kScalars[] = {
    {"float", "f32"}, {"double", "f64"}, {"half", "f16"}, {"bfloat", "bf16"}, {"int", "i32"},
    {"uint", "u32"}, {"long", "i64"}, {"ulong", "u64"}, {"short", "i16"}, {"ushort", "u16"},
    {"char", "i8"}, {"uchar", "u8"}, {"bool", "bool"},
};

/// The lane types of GLSL's `ivec3` and `dmat4`, and of WGSL's `vec3i` and `mat4x4h`.
constexpr Row kLetters[] = {
    {"", "f32"}, {"f", "f32"}, {"h", "f16"}, {"d", "f64"}, {"i", "i32"}, {"u", "u32"},
    {"b", "bool"},
};

constexpr Row kWords[] = {
    {"unsigned", "u32"}, {"size_t", "u32"}, {"usize", "u32"}, {"isize", "i32"}, {"byte", "u8"},
    {"boolean", "bool"}, {"True", "true"}, {"False", "false"}, {"INFINITY", "inf"}, {"NAN", "nan"},
    {"where", "select"}, {"lerp", "mix"}, {"fabs", "abs"}, {"fmin", "min"}, {"fmax", "max"},
    {"rint", "round"}, {"frac", "fract"}, {"mad", "mul_add"}, {"clip", "clamp"}, {"ln", "log"},
    {"inversesqrt", "rsqrt"}, {"inverseSqrt", "rsqrt"}, {"norm", "length"}, {"signum", "sign"},
    {"arcsin", "asin"}, {"arccos", "acos"}, {"arctan", "atan"}, {"arctan2", "atan2"},
    {"cdiv", "ceil_div"}, {"div_ceil", "ceil_div"}, {"transpose", "transposed"},
    {"__popc", "popcount"}, {"bitCount", "popcount"}, {"countOneBits", "popcount"},
    {"__syncthreads", "barrier"}, {"workgroupBarrier", "barrier"}, {"printf", "print"},
    {"atomicAdd", "atomic_add"}, {"atomicMin", "atomic_min"}, {"atomicMax", "atomic_max"},
    {"atomicCAS", "atomic_cas"}, {"get_global_id", "global_id"}, {"get_local_id", "local_id"},
    {"get_group_id", "group_id"}, {"program_id", "group_id"},
};

/// For what needs more than another name.
constexpr Row kAdvice[] = {
    {"fmod", "write 'a % b'"},
    {"mod", "write 'a - b * floor(a / b)', or 'a % b' for the sign of 'a'"},
    {"step", "write 'if x < edge { 0.0 } else { 1.0 }'"},
    {"sizeof", "write 'size_of<T>()'"},
    {"void", "a function that gives nothing has no '->'"},
    {"array", "an array's type is written '[count]element', as in '[4]f32'"},
    {"threadIdx", "write 'local_id(0)'"},
    {"blockIdx", "write 'group_id(0)'"},
    {"gridDim", "write 'group_count(0)'"},
    {"blockDim", "a group's size is the constant in its kernel's @group"},
    {"gl_GlobalInvocationID", "write 'global_id(0)'"},
    {"group", "a group loop is written 'for i in group(a..b)'"},
    {"mat", "a matrix's type is written 'mat<f32, ROWS, COLUMNS>'"},
};
// clang-format on

StringRef lookup(ArrayRef<Row> rows, StringRef key) {
  const Row *row = std::ranges::find(rows, key, &Row::first);
  return row == rows.end() ? "" : row->second;
}

bool isScalarName(StringRef name) {
  return llvm::any_of(allScalars(),
                      [&](const ScalarInfo &info) { return name == StringRef(info.name); });
}

bool isBuiltinName(StringRef name) {
  return llvm::any_of(allBuiltins(), [&](const Builtin *builtin) { return builtin->name == name; });
}

/// A name such as "float3", "mat4x3f" or "int32_t", taken apart at its numbers.
struct SizedName {
  explicit SizedName(StringRef name)
      : stem(name.take_until(llvm::isDigit)), suffix(name.substr(stem.size())) {
    if (!suffix.consumeInteger(10, first) && suffix.consume_front("x"))
      (void)suffix.consumeInteger(10, second);
  }

  StringRef stem;
  StringRef suffix;
  unsigned first = 0;
  unsigned second = 0;
};

/// kernelc's spelling of a type of C, OpenCL, HLSL, GLSL, WGSL or NumPy, or "".
std::string spellType(const Expr &name) {
  SizedName parts(name.name);
  auto vector = [&](StringRef lane) {
    return !lane.empty() && isLaneCount(parts.first) ? (lane + "x" + Twine(parts.first)).str() : "";
  };
  auto mat = [](StringRef lane, unsigned rows, unsigned columns) {
    bool exists =
        lane.starts_with("f") && std::min(rows, columns) >= 2 && std::max(rows, columns) <= 4;
    return exists ? ("mat<" + lane + ", " + Twine(rows) + ", " + Twine(columns) + ">").str() : "";
  };
  if (StringRef scalar = lookup(kScalars, parts.stem); !scalar.empty()) {
    if (parts.stem == name.name)
      return scalar.str();
    if (parts.second != 0)
      return mat(scalar, parts.first, parts.second);
    std::string sized = (scalar.take_until(llvm::isDigit) + Twine(parts.first)).str();
    bool countsBits = llvm::is_contained<StringRef>({"float", "bfloat", "int", "uint"}, parts.stem);
    return countsBits && parts.first >= 8 && isScalarName(sized) ? sized : vector(scalar);
  }

  StringRef prefix = parts.stem;
  bool isVector = prefix.consume_back("vec");
  if (!isVector && !prefix.consume_back("mat"))
    return "";
  StringRef lane = name.operands.size() == 1 && isScalarName(name[0].text)
                       ? name[0].text
                       : lookup(kLetters, (prefix + parts.suffix).str());
  // GLSL and WGSL count the columns first.
  return isVector ? vector(lane)
                  : mat(lane, parts.second != 0 ? parts.second : parts.first, parts.first);
}

/// Whether `name` is another language's, in which case `problem` now says what to write.
bool explainForeignName(const Expr &name, Diagnostic &problem) {
  std::string advice = lookup(kAdvice, name.name).str();
  std::string spelling = spellType(name);
  if (!spelling.empty() && !name.operands.empty())
    advice = "write '" + std::exchange(spelling, {}) + "'";
  if (auto [lane, count] = name.name.rsplit('x');
      isScalarName(lane) && !count.empty() && llvm::all_of(count, llvm::isDigit))
    advice =
        ("a vector has 2, 3, 4, 8 or 16 lanes, so write an array, '[" + count + "]" + lane + "'")
            .str();
  // C has `sqrtf` and `fabsf`.
  for (StringRef word : {name.name, name.name.drop_back(name.name.ends_with("f") ? 1 : 0)})
    if (spelling.empty())
      spelling = isBuiltinName(word) ? word : lookup(kWords, word);
  problem.message += advice.empty() ? "" : "; " + advice;
  problem.suggestion = spelling;
  return !advice.empty() || !spelling.empty();
}

/// The top-level names that `file` has and imports, with its private ones if it `isOwn`.
void addDeclarations(const Unit &unit, std::uint32_t file,
                     std::vector<std::string_view> &candidates, bool isOwn) {
  for (unsigned other = 0; other < unit.syntax.size(); ++other)
    if (other == file || unit.visible[file][other])
      for (const Decl *decl : unit.syntax[other].declarations)
        if (!decl->isPrivate || (isOwn && other == file))
          candidates.push_back(decl->name);
}

} // namespace

void explainUnknownName(const Declarations &declarations, std::uint32_t file, const Expr &name,
                        ArrayRef<StringRef> locals, Diagnostic &problem) {
  const Unit &unit = declarations.unit;
  std::vector<std::string_view> candidates;
  auto [importName, rest] = name.name.split('.');
  if (const Import *import = declarations.findImport(importName, file)) {
    if (rest.empty()) {
      problem.message =
          ("'" + importName + "' names an import; write '" + importName + ".name' for a name in it")
              .str();
      return;
    }
    problem.message = ("'" + import->path + "' has no '" + rest + "'").str();
    addDeclarations(unit, import->file, candidates, /*isOwn=*/false);
    if (StringRef closest = closestName(rest, candidates); !closest.empty())
      problem.suggestion = (importName + "." + closest).str();
    return;
  }
  if (!rest.empty()) {
    problem.message += ("; no file is imported 'as " + importName + "'").str();
    return;
  }

  for (const Import &import : unit.syntax[file].imports)
    if (std::string full = (import.name + "." + name.name).str();
        !declarations.lookup(full, file).empty()) {
      problem.suggestion = full;
      return;
    }
  if (explainForeignName(name, problem))
    return;
  for (const Builtin *builtin : allBuiltins())
    candidates.push_back(builtin->name);
  llvm::sort(candidates);
  for (const ScalarInfo &info : allScalars())
    candidates.emplace_back(info.name);
  addDeclarations(unit, file, candidates, /*isOwn=*/true);
  candidates.insert(candidates.end(), locals.begin(), locals.end());
  problem.suggestion = closestName(name.name, candidates);
}

} // namespace kernelc::sema
