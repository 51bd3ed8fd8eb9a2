#pragma once

#include "hostsim/trace/archive.hpp"
#include "hostsim/trace/trace.hpp"

// Which format a file has. One that is known but not read is refused by its name.
namespace hotrow {

/// Enough of a file's start for `Archive::starts` and `format_of`.
inline constexpr std::size_t kFormatBytes = 4096;

/// From the content, `--format` or the name, in that order. Takes nothing from `input`.
TraceFormat format_of(Input& input, const TraceOptions& options);

/// Otherwise the archive holds one file, which is the trace, or it is refused.
bool is_npz(const Archive& archive, const TraceOptions& options);

/// Refuses options that mean nothing for `format`.
void check_options(TraceFormat format, const TraceOptions& options);

}  // namespace hotrow
