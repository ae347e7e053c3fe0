// The part of Triton's backend API that we call. The server's wheel has no headers, and these
// functions have not changed since version 1.0 of the API.
#pragma once

#include <cstdint>

namespace triton {

struct Error {};  // Opaque like the rest, but only a complete type can be thrown.
struct Model;
struct Instance;
struct Request;
struct Input;
struct Response;
struct Output;

enum class Code { kInternal = 1, kInvalidArgument = 3, kUnavailable = 4 };
enum class Type { kBool = 1, kU8 = 2, kI8 = 6, kI32 = 8, kI64, kF16, kF32, kBytes = 13, kBF16 };
enum class Memory { kCpu };

constexpr uint32_t kFinal = 1, kReleaseAll = 1;

extern "C" {
Error* TRITONSERVER_ErrorNew(Code, const char* message);
const char* TRITONSERVER_ErrorMessage(Error*);
void TRITONSERVER_ErrorDelete(Error*);

Error* TRITONBACKEND_ModelRepository(Model*, int* kind, const char** folder);
Error* TRITONBACKEND_ModelVersion(Model*, uint64_t*);
Error* TRITONBACKEND_ModelState(Model*, void**);
Error* TRITONBACKEND_ModelSetState(Model*, void*);
Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model**);
Error* TRITONBACKEND_ModelInstanceState(Instance*, void**);
Error* TRITONBACKEND_ModelInstanceSetState(Instance*, void*);
// The times are of the start, of the start and the end of computing, and of the end.
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool is_answered, uint64_t,
                                                   uint64_t, uint64_t, uint64_t);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, uint64_t rows, uint64_t,
                                                        uint64_t, uint64_t, uint64_t);

Error* TRITONBACKEND_RequestInput(Request*, const char* name, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestOutputName(Request*, uint32_t, const char**);
Error* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);
Error* TRITONBACKEND_InputProperties(Input*, const char** name, Type*, const int64_t** dims,
                                     uint32_t* rank, uint64_t* bytes, uint32_t* pieces);
Error* TRITONBACKEND_InputBuffer(Input*, uint32_t piece, const void** data, uint64_t* bytes,
                                 Memory*, int64_t* device);

Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, Type,
                                    const int64_t* dims, uint32_t rank);
Error* TRITONBACKEND_OutputBuffer(Output*, void** data, uint64_t bytes, Memory*, int64_t* device);
Error* TRITONBACKEND_ResponseSend(Response*, uint32_t flags, Error*);
}

}  // namespace triton
