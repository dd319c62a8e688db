// For a Catch2 2 that has no Catch2WithMain for this architecture.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
