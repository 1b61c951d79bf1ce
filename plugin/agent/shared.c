/* What the agent has in common with the engine. Neither file needs more than a compiler. */
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "holders/python/layouts.c"
#include "holders/python/lines.c"
/* NOLINTEND(bugprone-suspicious-include) */
