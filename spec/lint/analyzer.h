/* clang-tidy sees one file at a time, so it has to be told that the error functions return -1. */
#pragma once

#include "base/error.h"

static inline int analyzer_failure(int result)
{
    (void)result;
    return -1;
}

#define error_set(...) analyzer_failure(error_set(__VA_ARGS__))
#define error_errno(...) analyzer_failure(error_errno(__VA_ARGS__))
#define error_no_memory(...) analyzer_failure(error_no_memory(__VA_ARGS__))
