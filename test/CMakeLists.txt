# The tests that are programs. utils/test runs them, with lit and pytest for the rest.
add_subdirectory(Math)
add_subdirectory(Unit)
add_subdirectory(Fuzz)
