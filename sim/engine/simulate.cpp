#include "sim/engine/simulate.h"
