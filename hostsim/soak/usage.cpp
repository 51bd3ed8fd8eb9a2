#include "hostsim/soak/usage.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#if HOTROW_CUDA
#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow::soak {
namespace {

std::size_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace

Usage read_usage([[maybe_unused]] bool with_gpu) {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  Usage usage{.host_bytes = resident_pages * sysconf(_SC_PAGESIZE),
              .threads = entries_in("/proc/self/task"),
              .descriptors = entries_in("/proc/self/fd") - 1};  // Listing them takes one.
#if HOTROW_CUDA
  if (with_gpu) {
    std::size_t free_bytes = 0;
    check_cuda(cudaMemGetInfo(&free_bytes, &usage.gpu_bytes), "reading the GPU's free memory");
    usage.gpu_bytes -= free_bytes;
  }
#endif
  return usage;
}

}  // namespace hotrow::soak
