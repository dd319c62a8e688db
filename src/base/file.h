#ifndef MIXPREC_SRC_BASE_FILE_H_
#define MIXPREC_SRC_BASE_FILE_H_

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/statusor.h"

namespace mixprec::detail {

struct CloseFile {
  void operator()(std::FILE* file) const {
    if (file != stdin) static_cast<void>(std::fclose(file));
  }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// The error that errno stands for.
inline absl::Status FileError(const char* what) {
  const int error = errno;
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
          what + (": " + std::generic_category().message(error))};
}

// Opens `path` for reading; "-" is standard input. Errors leave naming the file to the caller.
inline absl::StatusOr<File> OpenFile(std::string_view path) {
  if (path.empty() || path.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError("the file's path is empty or has a NUL character");
  }
  File file(path == "-" ? stdin : std::fopen(std::string(path).c_str(), "rbe"));
  if (file == nullptr) return FileError("cannot open the file");
  struct stat about = {};
  if (fstat(fileno(file.get()), &about) == 0 && S_ISDIR(about.st_mode)) {
    return absl::InvalidArgumentError("this is a folder (a directory); expected a file");
  }
  return file;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_FILE_H_
