// Catch2 2 or 3.
#ifndef MIXPREC_TESTS_CATCH_H_
#define MIXPREC_TESTS_CATCH_H_

#if MIXPREC_CATCH2_MAJOR >= 3
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#endif  // MIXPREC_TESTS_CATCH_H_
