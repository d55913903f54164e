// All of Octavo's public interface.
#pragma once

#include "octavo/build.h"
#include "octavo/compare.h"
#include "octavo/context.h"
#include "octavo/data.h"
#include "octavo/device.h"
#include "octavo/diff.h"
#include "octavo/engine.h"
#include "octavo/error.h"
#include "octavo/interruption.h"
#include "octavo/model.h"
#include "octavo/serialize.h"
