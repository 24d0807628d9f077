// From one socket to another inside the kernel. A pipe is held only while its bytes wait for the target.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "reactor.h"

namespace ballast {

namespace {

constexpr int kPipeSize = 256 * 1024;
// A pipe's size counts pages, and a socket's fragments are larger than a page, so one splice can move more.
constexpr size_t kSpliceSize = 1024 * 1024;
// A body of known length wakes the thread only when this much of it waits: waking costs more than moving it.
constexpr uint64_t kGatherSize = 512 * 1024;
// A tunnel's count is beyond this. Its next bytes may depend on an answer, so they are never gathered.
constexpr uint64_t kLongestBody = uint64_t{1} << 50;

}  // namespace

bool Reactor::splice(Socket& source, Socket& target, uint64_t count) {
  const auto usable = [](const Socket& socket) { return socket.phase == Phase::Open && !socket.tls; };
  if (!usable(source) || !usable(target) || &source == &target || count == 0) return false;
  if (source.inputEnded || source.spliceTarget || target.spliceSource || target.output != Output::Open) return false;
  source.spliceTarget = &target;
  source.spliceLeft = count;
  source.streaming = false;
  source.gathers = count < kLongestBody;
  target.spliceSource = &source;
  return true;
}

// The target has no backlog.
void Reactor::pump(Socket& source) {
  Socket& target = *source.spliceTarget;
  // The target's close is about to be told.
  if (target.writeError != 0) return;
  size_t count = 0;
  if (Pipe pipe; !source.urgent && takePipe(pipe)) {
    count = pumpThroughPipe(source, target, pipe, std::min<uint64_t>(source.spliceLeft, kSpliceSize));
  } else {
    // With every pipe waiting for a slow reader, or after urgent data, at which splice would stop.
    count = receive(source, scratch_.get(), std::min<uint64_t>(source.spliceLeft, kReadSize));
    iovec part{scratch_.get(), count};
    if (count > 0) transmit(target, &part, 1, false);
  }
  if (count == 0) {
    if (source.spliceTarget && source.gathers) setLowWater(source, std::min(source.spliceLeft, kGatherSize));
    return;
  }
  emit(EventKind::Spliced, source, count);
  source.spliceLeft -= count;
  if (source.spliceLeft == 0) stopSplicingFrom(source);
  afterOutput(target);
}

// The kernel signals at once if that much is there already.
void Reactor::setLowWater(Socket& source, int bytes) {
  if (source.lowWater == bytes || source.phase == Phase::Closed) return;
  if (setsockopt(source.fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes) != 0) return;
  if (std::exchange(source.lowWater, bytes) > 1) return;
  source.leftAtSweep = 0;
  if (!std::exchange(source.listedAsGathering, true)) gathering_.push_back(&source);
  wantSweep_();
}

// A source too slow to fill its mark from one sweep to the next has each piece passed on as it comes.
void Reactor::sweepGathering() {
  const auto isOver = [this](Socket* source) {
    const bool blocked = source->spliceTarget && source->spliceTarget->backlog;
    if (!blocked && std::exchange(source->leftAtSweep, source->spliceLeft) == source->spliceLeft) {
      source->gathers = false;
      setLowWater(*source, 1);
    }
    source->listedAsGathering = source->lowWater > 1 && source->phase != Phase::Closed;
    return !source->listedAsGathering;
  };
  gathering_.erase(std::remove_if(gathering_.begin(), gathering_.end(), isOver), gathering_.end());
  if (!gathering_.empty()) wantSweep_();
}

size_t Reactor::pumpThroughPipe(Socket& source, Socket& target, Pipe pipe, size_t size) {
  const ssize_t count = ::splice(source.fd, nullptr, pipe.writeEnd, nullptr, size, SPLICE_F_NONBLOCK);
  if (count <= 0) {
    const int error = count == 0 ? 0 : errno;
    sparePipes_.push_back(pipe);
    afterEmptyRead(source, error);
    return 0;
  }
  // A short count may only mean that the pipe is full.
  markReady(source);
  target.backlog = std::make_unique<Backlog>();
  target.backlog->pipe = pipe;
  target.backlog->piped = count;
  if (drainPipe(target)) target.backlog.reset();
  else if (target.backlog) backlogOf(target);
  return count;
}

// True once the backlog has no pipe.
bool Reactor::drainPipe(Socket& target) {
  Backlog& backlog = *target.backlog;
  while (backlog.piped > 0) {
    const ssize_t sent = ::splice(backlog.pipe.readEnd, nullptr, target.fd, nullptr, backlog.piped, SPLICE_F_NONBLOCK);
    if (sent <= 0) {
      if (sent == 0 || errno != EAGAIN) failWrite(target, sent == 0 ? EPIPE : errno);
      return false;
    }
    target.bytesSent += sent;
    backlog.piped -= sent;
    if (backlog.piped == 0) sparePipes_.push_back(backlog.pipe);
  }
  return true;
}

bool Reactor::takePipe(Pipe& pipe) {
  pipesUsed_ = true;
  if (!sparePipes_.empty()) {
    pipe = sparePipes_.back();
    sparePipes_.pop_back();
    return true;
  }
  int ends[2];
  if (pipeCount_ == mostPipes_ || pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) return false;
  fcntl(ends[0], F_SETPIPE_SZ, kPipeSize);
  pipe = {ends[0], ends[1]};
  pipeCount_++;
  wantSweep_();
  return true;
}

void Reactor::closePipe(Pipe pipe) {
  close(pipe.readEnd);
  close(pipe.writeEnd);
  pipeCount_--;
}

// Pipes are given back when a sweep finds that none has been used since the one before.
void Reactor::sweepPipes() {
  if (!std::exchange(pipesUsed_, false)) {
    for (Pipe pipe : sparePipes_) closePipe(pipe);
    sparePipes_.clear();
  }
  if (pipeCount_ > 0) wantSweep_();
}

void Reactor::dropBacklog(Socket& socket) {
  // A pipe with bytes in it must never serve another connection.
  if (socket.backlog && socket.backlog->piped > 0) closePipe(socket.backlog->pipe);
  socket.backlog.reset();
}

void Reactor::stopSplicingFrom(Socket& source) {
  if (Socket* target = std::exchange(source.spliceTarget, nullptr)) target->spliceSource = nullptr;
  setLowWater(source, 1);
}

void Reactor::stopSplicingInto(Socket& target) {
  Socket* source = target.spliceSource;
  if (!source) return;
  stopSplicingFrom(*source);
  if (source->readable) markReady(*source);
}

}  // namespace ballast
