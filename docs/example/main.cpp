#include "checks.h"

int main(int argc, char** argv) { return rankcheck::main(argc, argv, checks()); }
