#include <doctest/doctest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "hotrow/memory/batch_loader.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/gather.hpp"
#include "hotrow/memory/host_table.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"

namespace hotrow {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Numbers = std::vector<std::int32_t>;
using enum MemorySpace;

template <class T>
Buffer<T> place(const std::vector<T>& values, MemorySpace space) {
  Buffer<T> buffer(values.size(), space);
  copy(host_span(values), buffer.span(), nullptr);
  synchronize(nullptr);
  return buffer;
}

template <class T>
std::vector<T> fetch(const Buffer<T>& buffer, Stream stream = nullptr) {
  std::vector<T> values(buffer.size());
  copy(buffer.span(), host_span(values), stream);
  return values;
}

template <class To, class From>
std::vector<To> convert(const std::vector<From>& values, Dtype from, Dtype to, MemorySpace space) {
  const Buffer<To> result(values.size(), space);
  const Numbers first{0};
  gather_rows(rows_of(place(values, space).span(), values.size()), from, host_span(first),
              rows_of(result.span(), values.size()), to, nullptr);
  return fetch(result);
}

void check_copies(MemorySpace from, MemorySpace to) {
  const auto source = place(Bytes{1, 2, 0, 3, 4, 0, 5, 6}, from);
  const auto target = place(Bytes(11, 9), to);
  const ConstRows source_rows{rows_of(source.span(), 1).data, 3, 2, 3, from};
  const Rows target_rows{rows_of(target.span(), 1).data + 1, 3, 2, 4, to};
  const OwnedStream stream;
  copy(source_rows, target_rows, stream.get());
  CHECK(fetch(target, stream.get()) == Bytes{9, 1, 2, 9, 9, 3, 4, 9, 9, 5, 6});
  fill_bytes(target_rows.slice(1, 2), std::byte{7}, stream.get());
  zero(target.span().slice(0, 2), stream.get());
  CHECK(fetch(target, stream.get()) == Bytes{0, 0, 2, 9, 9, 7, 7, 9, 9, 7, 7});
  CHECK_THROWS_AS(copy(source.span(), target.span(), nullptr), std::invalid_argument);
}

void check_gathers(MemorySpace from, MemorySpace to) {
  const auto source = place(Numbers{10, 11, 20, 21, 30, 31, 40, 41}, from);
  const auto target = place(Numbers(10, -1), to);
  const auto rejected = place(std::vector<std::uint64_t>{0}, to);
  const ConstRows source_rows = rows_of(source.span(), 2);
  const Rows target_rows = rows_of(target.span(), 2);

  const auto from_offsets = place(Numbers{1, 3, 3, 4}, from);
  const auto to_offsets = place(Numbers{3, 0, 0}, from);
  copy_segments(source_rows, from_offsets.span(), target_rows, to_offsets.span(), nullptr,
                rejected.span());
  CHECK(fetch(target) == Numbers{40, 41, -1, -1, -1, -1, 20, 21, 30, 31});
  CHECK(fetch(rejected)[0] == 0);

  const Numbers broken_offsets{0, 1, 3, 9, 2};
  const Numbers broken_targets{1, 4, 0, 0};
  copy_segments(source_rows, host_span(broken_offsets), target_rows, host_span(broken_targets),
                nullptr, rejected.span());
  CHECK(fetch(target) == Numbers{40, 41, 10, 11, -1, -1, 20, 21, 30, 31});
  CHECK(fetch(rejected)[0] == 3);

  const auto selected = place(std::vector<std::int64_t>{3, -1, 0, 4, 3}, from);
  gather_rows(source_rows, Dtype::unknown, selected.span(), target_rows, Dtype::unknown, nullptr,
              rejected.span());
  CHECK(fetch(target) == Numbers{40, 41, 0, 0, 10, 11, 0, 0, 40, 41});
  CHECK(fetch(rejected)[0] == 5);
}

void check_conversions(MemorySpace space) {
  using Halves = std::vector<std::uint16_t>;
  const std::vector<float> floats{0.5F, -1, 1, -3e38F, 1.5F / 128, 2.5F / 128, NAN, INFINITY};
  CHECK(convert<std::uint8_t>(floats, Dtype::float32, Dtype::int8_norm, space) ==
        Bytes{0x40, 0x80, 0x7F, 0x80, 2, 2, 0, 0x7F});
  CHECK(convert<std::uint8_t>(floats, Dtype::float32, Dtype::uint8_norm, space) ==
        Bytes{0x80, 0, 0xFF, 0, 3, 5, 0, 0xFF});
  CHECK(convert<std::uint16_t>(floats, Dtype::float32, Dtype::float16, space) ==
        Halves{0x3800, 0xBC00, 0x3C00, 0xFC00, 0x2200, 0x2500, 0x7FFF, 0x7C00});
  CHECK(convert<float>(Bytes{0x40, 0x80}, Dtype::int8_norm, Dtype::float32, space) ==
        std::vector{0.5F, -1.0F});
  CHECK(convert<std::uint16_t>(Bytes{0x40, 0x80}, Dtype::uint8_norm, Dtype::bfloat, space) ==
        Halves{0x3E80, 0x3F00});
  CHECK(convert<std::uint16_t>(Halves{0x3F00, 0xFFC1}, Dtype::bfloat, Dtype::float16, space) ==
        Halves{0x3800, 0x7FFF});
  CHECK_THROWS_WITH(convert<float>(floats, Dtype::e4m3, Dtype::float32, space),
                    "there is no conversion from e4m3 to float32");
  CHECK_THROWS_AS(convert<float>(floats, Dtype::float32, Dtype::float16, space),
                  std::invalid_argument);
}

void check_loader(MemorySpace space) {
  Numbers numbers(100'003);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto source = place(numbers, space);
  const Buffer<std::int32_t> target(numbers.size(), gpu_available() ? device : host);
  const OwnedStream stream;
  BatchLoader loader(rows_of(source.span(), 1), 20'000, stream.get());
  REQUIRE(loader.batch_count() == 6);
  for (const std::size_t batch : {0, 1, 1, 2, 1, 5, 3, 4}) {
    const ConstRows rows = loader.load(batch);
    CHECK(rows.space == (gpu_available() ? device : space));
    if (batch % 2 == 1) loader.prefetch(3);
    copy(rows, rows_of(target.span(), 1).slice(batch * 20'000, rows.count), stream.get());
  }
  CHECK(fetch(target, stream.get()) == numbers);
  CHECK_THROWS_AS(loader.load(6), std::invalid_argument);
  CHECK(BatchLoader({}, 8, nullptr).batch_count() == 0);
}

TEST_CASE("host memory is copied, gathered, converted and loaded") {
  check_copies(host, pinned);
  check_gathers(pinned, host);
  check_conversions(host);
  check_loader(host);
}

TEST_CASE("a buffer is aligned, moves, and reports a lack of memory") {
  Buffer<float> small(3, host);
  Buffer<float> large(std::size_t{1} << 20, host);
  for (const float* data : {small.data(), large.data()}) {
    CHECK(reinterpret_cast<std::size_t>(data) % Allocator::kAlignment == 0);
  }
  small = std::move(large);
  CHECK(small.bytes() == std::size_t{4} << 20);
  CHECK(Buffer<float>(0, device).data() == nullptr);
  CHECK_THROWS_AS(Buffer<float>(std::size_t{1} << 58, host), std::bad_alloc);
  CHECK_THROWS_AS(Buffer<float>(std::size_t{1} << 63, host), std::bad_alloc);
  CHECK_THROWS_AS(require_gpu(1 << 20), GpuError);
}

TEST_CASE("a host table is zeroed, and pinned if there is a GPU") {
  HostTable table(1, 2);
  table = HostTable(70'000, 512);
  const Rows rows = table.rows();
  CHECK(rows.space == (gpu_available() ? pinned : host));
  CHECK(space_of(rows[69'999]) == rows.space);
  CHECK(rows[69'999][511] == std::byte{0});
  CHECK_THROWS_AS(HostTable(std::size_t{1} << 60, 512), std::invalid_argument);
}

/// Reads a number through a kernel.
std::int32_t read_through(const HostMapping& mapping, std::size_t index) {
  const Buffer<std::int32_t> result(1, device);
  const auto first = place(Numbers{0}, device);
  gather_rows({mapping.device_data() + 4 * index, 1, 4, 4, pinned}, Dtype::unknown, first.span(),
              rows_of(result.span(), 1), Dtype::unknown, nullptr);
  return fetch(result)[0];
}

TEST_SUITE("gpu") {
  TEST_CASE("all spaces are located, copied, gathered and loaded") {
    for (const MemorySpace from : {host, pinned, device}) {
      CAPTURE(from);
      CHECK(space_of(Buffer<int>(1, from).data()) == from);
      check_loader(from);
      for (const MemorySpace to : {host, pinned, device}) {
        CAPTURE(to);
        check_copies(from, to);
        check_gathers(from, to);
      }
    }
    check_conversions(device);
  }

  TEST_CASE("the GPU converts to the host's bits at any alignment") {
    constexpr std::array kTypes{Dtype::float32, Dtype::float16, Dtype::bfloat, Dtype::int8_norm,
                                Dtype::uint8_norm};
    Bytes noise(20'000);
    for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = random_bits(1, i);
    const Numbers selected{4, 0, 2, 2};
    const auto gathered = [&](Dtype from, Dtype to, std::size_t shift, MemorySpace space) {
      const auto source = place(noise, space);
      const auto target = place(noise, space);
      const auto rows = [&](const Buffer<std::uint8_t>& bytes, Dtype dtype, std::size_t count) {
        return Rows{rows_of(bytes.span(), 1).data + shift, count, bytes_in_row(dtype, 528),
                    3200 + shift, space};
      };
      gather_rows(rows(source, from, 5), from, host_span(selected), rows(target, to, 4), to,
                  nullptr);
      return fetch(target);
    };
    for (const Dtype from : kTypes) {
      for (const Dtype to : kTypes) {
        for (const std::size_t shift : {0, 1, 2, 4}) {
          CHECK(gathered(from, to, shift, device) == gathered(from, to, shift, host));
        }
      }
    }
  }

  TEST_CASE("mappings that overlap or share a page end in any order") {
    Numbers numbers(5000);
    std::iota(numbers.begin(), numbers.end(), 0);
    const ConstRows rows = rows_of(host_span(numbers), 1);
    using Range = std::pair<std::size_t, std::size_t>;
    const Range one{2000, 8};
    for (const Range& other : {one, Range{2008, 8}, Range{2004, 2000}, Range{0, 5000}}) {
      for (const int survivor : {0, 1}) {
        CAPTURE(other.first);
        std::array mappings{HostMapping(rows.slice(one.first, one.second), false),
                            HostMapping(rows.slice(other.first, other.second), true)};
        mappings.at(1 - survivor) = {};
        const auto [first, count] = survivor == 0 ? one : other;
        CHECK(read_through(mappings.at(survivor), 0) == first);
        CHECK(read_through(mappings.at(survivor), count - 1) == first + count - 1);
        const auto on_device = place(numbers, device);
        const auto two_of_three = [](Rows all) { return Rows{all.data, 1666, 8, 12, all.space}; };
        copy(two_of_three(rows_of(on_device.span(), 1)),
             two_of_three(rows_of(host_span(numbers), 1)), nullptr);
        CHECK(fetch(on_device) == numbers);
      }
      CHECK(space_of(rows[2004]) == host);
    }
  }

  TEST_CASE("read-only memory maps for reading alone") {
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *static_cast<std::int32_t*>(page) = 42;
    mprotect(page, 4096, PROT_READ);
    const ConstRows rows{static_cast<std::byte*>(page), 1024, 4, 4, host};
    CHECK_THROWS_AS(HostMapping(rows, true), GpuError);
    if (can_map_read_only(0)) {
      CHECK(read_through(HostMapping(rows, false), 0) == 42);
    } else {
      CHECK_THROWS_WITH(HostMapping(rows, false), doctest::Contains("mapped read-only"));
    }
    munmap(page, 4096);
  }
}

}  // namespace
}  // namespace hotrow
