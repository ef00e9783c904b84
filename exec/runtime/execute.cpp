#include "exec/runtime/execute.h"
