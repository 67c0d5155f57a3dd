#ifndef TUNE_PREFETCH
#define TUNE_PREFETCH 4
#endif
#ifndef TUNE_FWD
#define TUNE_FWD 5
#endif
#ifndef TUNE_BWD
#define TUNE_BWD 6
#endif
