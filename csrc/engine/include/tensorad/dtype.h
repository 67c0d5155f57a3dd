// An installation has that header in this one's place.
#pragma once

#include "core/dtype.h"
