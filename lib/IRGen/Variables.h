// The names in scope, and the current SSA value of each variable. Assignments go through a journal,
// so that a branch can be generated, asked what it changed, and undone, in time that depends only
// on the branch.

#pragma once

#include "Operand.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/ScopeExit.h"

namespace kernelc::frontend {

struct Variable {
  enum class Kind : std::uint8_t {
    Constant, ///< Also a type or a generic parameter.
    Parameter,
    Let,
    Counter,
    Var,
    Failed, ///< Its declaration had an error, so its uses are not reported.
  };

  /// Empty for the flags that stand for `break`, `continue` and `return`.
  StringRef name;
  Kind kind;
  Operand operand;
  /// The variable that this one hides.
  std::optional<unsigned> hidden;
};

class Variables {
public:
  using Changes = llvm::SmallMapVector<unsigned, Operand, 2>;

  /// Forgets, when it ends, the variables declared since it began.
  class Scope {
  public:
    explicit Scope(Variables &variables) : variables(variables), count(variables.size()) {}
    Scope(const Scope &) = delete;
    ~Scope() {
      while (variables.size() > count)
        variables.pop();
    }

  private:
    Variables &variables;
    unsigned count;
  };

  unsigned size() const { return all.size(); }
  const Variable &operator[](unsigned index) const { return all[index]; }

  unsigned declare(StringRef name, Variable::Kind kind, const Operand &operand) {
    all.push_back({name, kind, operand, find(name, 0)});
    if (!name.empty())
      innermost[name] = size() - 1;
    return size() - 1;
  }

  /// Looks only at the variables from `first` on.
  std::optional<unsigned> find(StringRef name, unsigned first) const {
    auto found = innermost.find(name);
    if (found == innermost.end() || found->second < first)
      return std::nullopt;
    return found->second;
  }

  void set(unsigned index, const Operand &operand) {
    journal.emplace_back(index, all[index].operand);
    all[index].operand = operand;
  }

  /// Applies `changes`, runs `body`, adds to `changes` what it assigned, and undoes all of it.
  void isolate(Changes &changes, llvm::function_ref<void()> body) {
    size_t mark = journal.size();
    unsigned count = size();
    llvm::scope_exit undo([&] {
      for (; journal.size() > mark; journal.pop_back())
        if (const auto &[index, old] = journal.back(); index < count)
          all[index].operand = old;
    });
    for (const auto &[index, operand] : changes)
      set(index, operand);
    body();
    for (const auto &[index, old] : llvm::drop_begin(journal, mark))
      if (index < count)
        changes[index] = all[index].operand;
  }

private:
  void pop() {
    const Variable &last = all.back();
    if (last.hidden)
      innermost[last.name] = *last.hidden;
    else
      innermost.erase(last.name);
    all.pop_back();
  }

  std::vector<Variable> all;
  llvm::DenseMap<StringRef, unsigned> innermost;
  std::vector<std::pair<unsigned, Operand>> journal;
};

} // namespace kernelc::frontend
