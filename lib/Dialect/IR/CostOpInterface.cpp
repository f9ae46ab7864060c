#include "prof/Dialect/CostOpInterface.h"

#include "prof/Dialect/CostOpInterface.cpp.inc"
