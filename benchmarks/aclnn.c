/* One whole call, for suite_aclnn.py, which defines the names in capitals. */
#include "acl/acl.h"
#include HEADER

int call(void) {
    uint64_t size;
    aclOpExecutor *executor;
    return PLAN(ARGUMENTS, &size, &executor) || LAUNCH(NULL, size, executor, NULL) ||
           aclrtSynchronizeStream(NULL);
}
