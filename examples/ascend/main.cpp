// Scales rows to length 1 with the operator from my_ops.py, then finds each row's greatest value.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_amax.h"
#include "aclnnop/aclnn_normalize_rows.h"

static void check(aclError status) {
    if (status != ACL_SUCCESS) {
        std::fprintf(stderr, "%d: %s\n", status, aclGetRecentErrMsg());
        std::exit(1);
    }
}

struct Memory {
    void *address = nullptr;
    size_t size;

    explicit Memory(size_t bytes) : size(bytes) {
        if (size) check(aclrtMalloc(&address, size, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    Memory(const Memory &) = delete;
    ~Memory() {
        if (size) check(aclrtFree(address));
    }
};

struct Matrix : Memory {
    aclTensor *tensor;

    Matrix(int64_t rows, int64_t columns) : Memory(rows * columns * sizeof(float)) {
        const int64_t shape[] = {rows, columns}, strides[] = {columns, 1};
        tensor = aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 2, address);
    }
    ~Matrix() { aclDestroyTensor(tensor); }
};

static std::vector<float> peaks_of(const std::vector<float> &pairs, aclrtStream stream) {
    const int64_t rows = pairs.size() / 2, last = -1;
    Matrix x(rows, 2), unit(rows, 2), peaks(rows, 1);
    check(aclrtMemcpy(x.address, x.size, pairs.data(), x.size, ACL_MEMCPY_HOST_TO_DEVICE));

    uint64_t size;
    aclOpExecutor *executor;
    check(aclnnNormalizeRowsGetWorkspaceSize(x.tensor, 1e-12, unit.tensor, &size, &executor));
    Memory first(size);
    check(aclnnNormalizeRows(first.address, size, executor, stream));

    aclIntArray *axes = aclCreateIntArray(&last, 1);
    check(aclnnAmaxGetWorkspaceSize(unit.tensor, axes, true, peaks.tensor, &size, &executor));
    Memory second(size);
    check(aclnnAmax(second.address, size, executor, stream));
    aclDestroyIntArray(axes);

    // Take this line out to see a finding.
    check(aclrtSynchronizeStream(stream));
    std::vector<float> result(rows);
    check(aclrtMemcpy(result.data(), peaks.size, peaks.address, peaks.size,
                      ACL_MEMCPY_DEVICE_TO_HOST));
    return result;
}

int main() {
    aclrtStream stream;
    check(aclInit(nullptr));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));
    for (float peak : peaks_of({3, 4, 24, 7}, stream)) std::printf("%.2f\n", peak);
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
}
