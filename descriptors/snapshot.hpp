// A snapshot is a summary of the descriptors that a program issues, small and stable enough to
// commit. docs/descriptors.md gives the format.
#pragma once

#include "descriptors/file.hpp"

namespace tdm::descriptors {

inline constexpr int snapshot_version = 1;

/// Summarises a recording, as `tdm sim --descriptors` writes it. The result depends only on which
/// descriptors each kernel issued: not on their order or number, nor on paths, lines or
/// allocations.
json snapshot_of(const json& recording);

/// Throws `invalid_argument` unless the file is a snapshot.
json read_snapshot(const std::string& path);

/// A list of `{kernel, transfer, field, old, new}`, which is empty if the two agree. The field is
/// null where a whole transfer came or went.
json snapshot_changes(const json& old, const json& fresh);

/// One line for one of those changes.
std::string describe_change(const json& change);

}  // namespace tdm::descriptors
