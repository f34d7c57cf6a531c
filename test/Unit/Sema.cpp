// What Syntax and Sema keep for tools: comments, ranges, meanings and the typed tree.

#include "kernelc/Sema/Checker.h"

#include <gtest/gtest.h>

namespace kernelc::sema {
namespace {

std::string textOf(const Source &source, Range range) {
  return source.files()[range.file].text.substr(range.begin, range.end - range.begin);
}

std::shared_ptr<const Source> parse(const std::string &text) {
  return Source::parse({"test.kc", text});
}

const Decl &declaration(const Source &source, size_t index) {
  return *source.unit().syntax.front().declarations.at(index);
}

TEST(Syntax, KeepsCommentsWithTheirRanges) {
  auto source = parse("\xEF\xBB\xBF// one\r\nconst A = /* two\n */ 1; // three");
  ASSERT_TRUE(source->errors().empty());
  std::vector<std::tuple<std::string, unsigned, unsigned>> found;
  for (const Comment &comment : source->unit().syntax.front().comments)
    found.emplace_back(textOf(*source, comment.range), comment.range.line, comment.range.column);
  EXPECT_EQ(found, (decltype(found){{"// one", 1, 1}, {"/* two\n */", 2, 11}, {"// three", 3, 8}}));
}

TEST(Syntax, RangesCoverTheirText) {
  auto source = parse("@noinline fn f(a: u32) -> u32 {\n  return a * (a + 1);\n}\n");
  const Decl &f = declaration(*source, 0);
  EXPECT_EQ(textOf(*source, f.range), "f");
  EXPECT_EQ(textOf(*source, f.extent) + "\n", source->files().front().text);
  EXPECT_EQ(textOf(*source, f.body[0]->range), "return a * (a + 1);");
  const Expr &product = *f.body[0]->value;
  EXPECT_EQ(textOf(*source, product.range), "a * (a + 1)");
  EXPECT_EQ(product.range.caret(), std::tuple(0U, 2U, 12U));
}

TEST(Syntax, KeepsTheDeclarationsAroundAnError) {
  auto source = parse("fn a() { let x = $; }\nfn b() {}\nstruct S { x u32 }\nconst C = 1;");
  ASSERT_EQ(source->errors().size(), 2);
  std::string states;
  for (const Decl *decl : source->unit().syntax.front().declarations)
    states += decl->name.str() + (decl->isBroken ? "! " : " ");
  EXPECT_EQ(states, "a! b S! C ");
}

TEST(Names, AreBoundToTheirDeclarations) {
  auto source = parse("const n = 1; fn f<T>(a: T) { let b = n; let n = a; let c = n; }");
  const Decl &f = declaration(*source, 1);
  const Names &names = source->names();
  EXPECT_EQ(names.of(*f.parameters[0].type).slot, 0);
  EXPECT_EQ(names.of(*f.body[0]->value).decl, &declaration(*source, 0));
  EXPECT_EQ(names.of(*f.body[1]->value).slot, 1);
  EXPECT_EQ(names.of(*f.body[2]->value).kind, Meaning::Kind::Local);
  EXPECT_EQ(names.of(*f.body[2]->value).slot, names.of(*f.body[1]).slot);
}

TEST(Names, OfAnImportAreOneName) {
  Imports imports{.read = [](const std::string &) { return "const N = 1;"; }};
  auto source = Source::parse({"test.kc", R"(const A = lib.N; import "lib.kc" as lib;)"}, imports);
  const Expr &name = *declaration(*source, 0).value;
  EXPECT_TRUE(name.isPlainName());
  EXPECT_EQ(textOf(*source, name.range), "lib.N");
  EXPECT_EQ(source->names().of(name).decl, source->unit().syntax.back().declarations.front());
}

TEST(Names, ASuggestionReplacesItsRange) {
  auto source = parse("fn f<T>(x: T) -> u8 { return saturat<u8>(x); }");
  ASSERT_EQ(source->names().problemsOfGenerics.size(), 1);
  const Diagnostic &problem = *source->names().problemsOfGenerics.front();
  EXPECT_EQ(textOf(*source, problem.range), "saturat");
  EXPECT_EQ(problem.suggestion, "saturate");
}

class FoldsNothing final : public Evaluator {
  const Node *evaluate(const Node &, FloatMode) override { return nullptr; }
  std::optional<Intrinsic> findIntrinsic(StringRef) const override { return std::nullopt; }
};

TEST(Sema, RecordsTypesAndOneInstanceForEachUse) {
  auto source = parse(R"(
    fn same<T>(x: T) -> T { return x; }
    kernel k(y: []mut f32, a: bf16, b: f32) { y[0] = same(a) + same(b) + same(a); })");
  Compilation compilation;
  FoldsNothing evaluator;
  const Definitions none;
  const Capabilities device;
  Checker checker(compilation, evaluator, *source, none, &device);
  const Instance &kernel = *checker.checkKernel({.kernel = "k"}, FloatMode::Precise).instance;

  std::vector<const Instance *> callees;
  std::string conversions;
  for (const Node *node : kernel.body.front()->code) {
    if (node->kind == Node::Kind::Call)
      callees.push_back(node->callee);
    if (node->kind == Node::Kind::Convert)
      conversions += node->operands[0]->type->str() + ">" + node->type->str() + " ";
  }
  ASSERT_EQ(callees.size(), 3);
  EXPECT_EQ(callees[0]->name, "same<bf16>");
  EXPECT_EQ(callees[1]->name, "same<f32>");
  EXPECT_EQ(callees[2], callees[0]);
  EXPECT_EQ(conversions, "bf16>f32 bf16>f32 ");
}

} // namespace
} // namespace kernelc::sema
