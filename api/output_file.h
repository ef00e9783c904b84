#pragma once

#include "api/storage.h"

namespace meshwright::api {

/// Throws InputError if write_file could not make it, so that long work does not end in that.
void require_writable_file(const std::string& path);
/// The same for an option's file, if it is given. That must be neither the run database, nor a file that one of
/// `inputs`, each a path or key=value, names.
void require_output_file(const std::string& option, const std::optional<std::string>& path, const Storage& storage,
                         const std::vector<std::string>& inputs);
/// As JSON if the name ends so, and else as YAML under the comments.
void write_job_file(const std::string& path, const Value& job, const std::string& comments = "");

}  // namespace meshwright::api
