// For a Catch2 2 that has no Catch2WithMain.
#define CATCH_CONFIG_MAIN
#include "catch.h"
