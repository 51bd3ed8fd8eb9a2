#include "net/socket_file.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "hotrow/spec/error.hpp"

namespace hotrow::admin {
namespace {

void remove_if_stale(const sockaddr_un& address) {
  const char* path = address.sun_path;
  struct stat file{};
  if (lstat(path, &file) != 0) return;
  require(S_ISSOCK(file.st_mode), path, " exists and is not a socket");
  require(file.st_uid == geteuid(), path, " belongs to another user (", file.st_uid,
          "); choose another socket");
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int answer =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  close(probe);
  require(answer != 0 && answer != EAGAIN, "another server is listening on ", path);
  require(answer == ECONNREFUSED, "cannot tell whether ", path,
          " is in use: ", std::strerror(answer));
  unlink(path);
}

}  // namespace

SocketFile::SocketFile(int descriptor, const std::string& path)
    : absolute_path_(std::filesystem::absolute(path)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  require(path.size() < sizeof address.sun_path, "a socket's path may have ",
          sizeof address.sun_path - 1, " bytes at most, and ", path, " has more");
  path.copy(address.sun_path, path.size());
  remove_if_stale(address);
  // Linux creates the file with the socket's own mode, so the process's umask can stay as it is.
  struct stat file{};
  if (fchmod(descriptor, S_IRUSR | S_IWUSR) != 0 ||
      bind(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      lstat(path.c_str(), &file) != 0) {
    refuse("cannot listen on ", path, ": ", std::strerror(errno));
  }
  device_ = file.st_dev;
  inode_ = file.st_ino;
}

SocketFile::~SocketFile() {
  struct stat file{};
  if (lstat(absolute_path_.c_str(), &file) == 0 && file.st_dev == device_ &&
      file.st_ino == inode_) {
    unlink(absolute_path_.c_str());
  }
}

}  // namespace hotrow::admin
