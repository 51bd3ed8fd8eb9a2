#pragma once

#include <cstdint>

#include "gpu/device/warp.cuh"

// The device's side of the mailbox.
namespace hotrow::gpu {

using backing::Announcement;
using backing::Delivery;

/// For one thread, which has seen all ids posted and all earlier rounds end: opens round `index` of
/// an operation with `rows` in all, or closes the mailbox if there is no such round.
__device__ inline void announce(const Route& route, std::uint64_t first_round, std::uint32_t index,
                                std::uint32_t rows) {
  const MailboxRef& mailbox = route.mailbox;
  const std::uint32_t first = index * mailbox.round_rows();
  if (first >= rows) {
    return tell_host(mailbox.header->announcement, Announcement{first_round + index - 1}.word());
  }
  tell_host(mailbox.header->job, route.job);
  tell_host(mailbox.header->first, first);
  const Announcement open{first_round + index, min(rows - first, mailbox.round_rows())};
  SystemAtomic<std::uint64_t>(mailbox.header->announcement).store(open.word(), kRelease);
}

/// The box in which a host thread has finished with a chunk, or kNone.
__device__ inline std::uint32_t done_box(const MailboxRef& mailbox, std::uint64_t round,
                                         std::uint32_t chunk) {
  const Delivery done =
      Delivery::from(SystemAtomic<std::uint64_t>(mailbox.done[chunk].word).load(kAcquire));
  return done.round == round ? done.box : kNone;
}

}  // namespace hotrow::gpu
