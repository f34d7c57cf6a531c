// The current SSA value of each variable, or a List of them. Assignments go through a journal, so
// that a branch can be generated, asked what it changed, and undone, in time that depends only on
// the branch.

#pragma once

#include "Operand.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/ScopeExit.h"

namespace kernelc::irgen {

class Variables {
public:
  using Changes = llvm::SmallMapVector<unsigned, Operand, 2>;

  /// Forgets, when it ends, the variables declared since it began.
  class Scope {
  public:
    explicit Scope(Variables &variables) : variables(variables), count(variables.all.size()) {}
    Scope(const Scope &) = delete;
    ~Scope() { variables.all.truncate(count); }

  private:
    Variables &variables;
    size_t count;
  };

  const Operand &operator[](unsigned index) const { return all[index].operand; }
  StringRef nameOf(unsigned index) const { return all[index].name; }

  /// The flags that stand for `break`, `continue` and `return` have no name.
  unsigned declare(const Operand &operand, StringRef name = {}) {
    all.push_back({name, operand});
    return all.size() - 1;
  }

  void set(unsigned index, const Operand &operand) {
    journal.emplace_back(index, all[index].operand);
    all[index].operand = operand;
  }

  /// Applies `changes`, runs `body`, adds to `changes` what it assigned, and undoes all of it.
  void isolate(Changes &changes, llvm::function_ref<void()> body) {
    size_t mark = journal.size();
    size_t count = all.size();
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
  struct Variable {
    StringRef name;
    Operand operand;
  };

  SmallVector<Variable, 0> all;
  std::vector<std::pair<unsigned, Operand>> journal;
};

} // namespace kernelc::irgen
