#pragma once

#include <string>

namespace hotrow::io {

/// Whether two paths name one file, through any links. It need not exist yet.
bool is_same_file(const std::string& first, const std::string& second);

/// Whether this process has the file mapped into memory, as it may have a table's rows.
bool is_mapped(const std::string& path);

}  // namespace hotrow::io
