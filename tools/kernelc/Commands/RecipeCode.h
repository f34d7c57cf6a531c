// `kernelc compile` of a recipe: the plain code of each kernel that it launches, and its plan.

#pragma once

#include "Session.h"

namespace kernelc::cli {

class RecipeCode {
public:
  /// Compiles every kernel of the plan.
  RecipeCode(const Session &session, const RecipePlan &plan, const std::string &target,
             kc_output output);

  /// The plan, and then each kernel under its name. Fails if the code is binary.
  std::string text() const;
  /// A file for each kernel, and plan.txt. Makes the folder if it is not there.
  void writeTo(const std::string &folder) const;

private:
  struct Part {
    std::string name, fileName, code;
  };

  void writeFiles(const std::string &folder) const;

  const Session &session;
  std::string plan;
  std::vector<Part> parts;
};

} // namespace kernelc::cli
