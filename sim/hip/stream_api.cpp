// Streams, events and captured graphs.
#include "sim/hip/state.hpp"

namespace tdm::sim::hip {

int stream_number(hipStream_t stream) {
  // 1 and 2 are HIP's own names for default streams.
  constexpr std::uintptr_t first_handle = 16;
  const auto handle = reinterpret_cast<std::uintptr_t>(stream);
  if (handle < first_handle) return 0;
  if (handle > INT32_MAX || !state().chip.has_stream(static_cast<int>(handle / first_handle))) {
    throw invalid_argument("the stream was not made by hipStreamCreate");
  }
  return static_cast<int>(handle / first_handle);
}

hipError_t enqueue(hipStream_t stream, stream_task task) {
  return call([&](runtime& r) {
    const int number = stream_number(stream);
    if (const auto open = r.capturing.find(number); open != r.capturing.end()) {
      open->second.push_back(std::move(task));
      return hipSuccess;
    }
    if (r.fault != hipSuccess) return r.fault;
    r.pinned.open();
    const hipError_t status = task(number);
    r.pinned.close();
    return status;
  });
}

void refuse_during_capture(const char* what) {
  if (!state().capturing.empty())
    throw invalid_argument(std::string(what) + " while a stream is being captured");
}

}  // namespace tdm::sim::hip

using namespace tdm::sim;
using namespace tdm::sim::hip;

namespace {

stream_clock& clock_of(hipEvent_t event) { return *reinterpret_cast<stream_clock*>(event); }

template <class Wait>
hipError_t synchronise(Wait wait) {
  return call([&](runtime& r) {
    refuse_during_capture("a synchronisation");
    wait(r.chip);
    r.pinned.close();
    return r.fault;
  });
}

}  // namespace

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return call([&](runtime& r) {
    const auto number =
        static_cast<std::uintptr_t>(r.chip.create_stream((flags & hipStreamNonBlocking) == 0));
    *stream = reinterpret_cast<hipStream_t>(number * 16);
    return hipSuccess;
  });
}

hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, 0); }
hipError_t hipStreamDestroy(hipStream_t /*stream*/) { return hipSuccess; }
hipError_t hipStreamQuery(hipStream_t stream) { return hipStreamSynchronize(stream); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return synchronise([&](device& chip) { chip.host_waits(chip.position(stream_number(stream))); });
}

hipError_t hipDeviceSynchronize() {
  return synchronise([](device& chip) { chip.host_waits_for_all(); });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) {
  *event = reinterpret_cast<hipEvent_t>(new stream_clock);
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) { return hipEventCreateWithFlags(event, 0); }

hipError_t hipEventDestroy(hipEvent_t event) {
  delete &clock_of(event);
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return call([&](runtime& r) {
    clock_of(event) = r.chip.position(stream_number(stream));
    return hipSuccess;
  });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return synchronise([&](device& chip) { chip.host_waits(clock_of(event)); });
}

hipError_t hipEventQuery(hipEvent_t event) { return hipEventSynchronize(event); }

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned /*flags*/) {
  return call([&](runtime& r) {
    r.chip.stream_waits(stream_number(stream), clock_of(event));
    return hipSuccess;
  });
}

/// Always zero: the simulator knows nothing of time, and must not seem to.
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t /*start*/, hipEvent_t /*stop*/) {
  *milliseconds = 0;
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  return call([&](runtime& r) {
    const int number = stream_number(stream);
    return number != 0 && r.capturing.try_emplace(number).second ? hipSuccess
                                                                 : hipErrorInvalidValue;
  });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* captured) {
  return call([&](runtime& r) {
    auto open = r.capturing.extract(stream_number(stream));
    if (open.empty()) return hipErrorInvalidValue;
    *captured = reinterpret_cast<hipGraph_t>(new graph(std::move(open.mapped())));
    return hipSuccess;
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* ready, hipGraph_t captured,
                                        unsigned long long /*flags*/) {
  *ready = reinterpret_cast<hipGraphExec_t>(new graph(*reinterpret_cast<graph*>(captured)));
  return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t* ready, hipGraph_t captured,
                               hipGraphNode_t* /*culprit*/, char* /*log*/,
                               std::size_t /*log_size*/) {
  return hipGraphInstantiateWithFlags(ready, captured, 0);
}

hipError_t hipGraphLaunch(hipGraphExec_t ready, hipStream_t stream) {
  for (const stream_task& task : *reinterpret_cast<graph*>(ready)) {
    if (const hipError_t status = enqueue(stream, task); status != hipSuccess) return status;
  }
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t captured) {
  delete reinterpret_cast<graph*>(captured);
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t ready) {
  return hipGraphDestroy(reinterpret_cast<hipGraph_t>(ready));
}
