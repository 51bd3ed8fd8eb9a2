#pragma once

#include <cstdint>

#include "gpu/kernels/warp.cuh"

// The device's side of the mailbox.
namespace hotrow::gpu {

__device__ inline void tell_host(std::uint64_t& word, std::uint64_t value) {
  SystemAtomic<std::uint64_t>(word).store(value, kRelaxed);
}

__device__ inline void announce(const MailboxRef& mailbox, Announcement announcement) {
  tell_host(mailbox.header->announcement.word, announcement.word());
}

__device__ inline void post_id(const MailboxRef& mailbox, std::uint64_t round, std::uint32_t place,
                               RowId id) {
  tell_host(mailbox.ids[place].word, PostedId::of(round, id).word);
}

}  // namespace hotrow::gpu
