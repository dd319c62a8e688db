// The whole core library. Kernels need only query.h, and dispatchers autocast.h.
#ifndef MIXPREC_MIXPREC_H_
#define MIXPREC_MIXPREC_H_

#include "mixprec/answers.h"
#include "mixprec/autocast.h"
#include "mixprec/config.h"
#include "mixprec/hardware.h"
#include "mixprec/kernels.h"
#include "mixprec/legacy.h"
#include "mixprec/modules.h"
#include "mixprec/names.h"
#include "mixprec/op_tables.h"
#include "mixprec/policy.h"
#include "mixprec/process.h"
#include "mixprec/query.h"
#include "mixprec/registry.h"
#include "mixprec/resolve.h"
#include "mixprec/translate.h"
#include "mixprec/tree.h"
#include "mixprec/version.h"
#include "mixprec/warnings.h"

#endif  // MIXPREC_MIXPREC_H_
