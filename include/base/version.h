#pragma once

/* The Makefile reads this line. The chart repeats it. */
#define PL_VERSION "0.2.0"
