// The contents of an array on the host. An array may fill most of the memory, so a file is mapped
// and not read, and it passes through in pieces whose pages are given back behind them.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace kernelc::cli {

/// About how much of an array is moved at a time.
constexpr std::uint64_t kPieceBytes = 4 << 20;

/// Copies share the memory.
class Bytes {
public:
  Bytes() = default;
  Bytes(std::string contents);
  /// These take no memory until they are written.
  static Bytes zeros(std::size_t size);
  /// A pipe is read to its end.
  static Bytes ofFile(const std::string &path);

  operator std::string_view() const { return contents; }
  std::size_t size() const { return contents.size(); }
  /// `part` lies within these.
  Bytes narrowedTo(std::string_view part) const;

  using Visit = std::function<void(std::string_view piece)>;
  /// Each piece but the last is a multiple of `unit` bytes.
  void forEachPiece(std::size_t unit, const Visit &visit) const;
  /// The same for the last time: unless it is shared, the memory is freed on the way.
  void drain(std::size_t unit, const Visit &visit) &&;

private:
  void visitPieces(std::size_t unit, const Visit &visit, bool dropsPages) const;

  std::shared_ptr<const void> owner;
  std::string_view contents;
  /// If so, pages that were dropped come back when they are read again.
  bool isMappedFile = false;
};

} // namespace kernelc::cli
