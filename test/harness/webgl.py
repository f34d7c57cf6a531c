"""The tests whose kernels WebGL refuses, because they need what it lacks by design.

Such a test counts as skipped there. A refusal that is not listed fails its test, and so does a
listed test that runs to its end: either way, what WebGL accepts has changed.
"""

import fnmatch

ATOMICS = "atomics other than"
COLLECTIVES = "group or subgroup operations"
LOOPS = "stores in a loop with no constant bound"
SHARED = "shared memory"

# By file, words of the error and then the tests that get it, without their `test_`.
# `name[pattern]` stands for the cases whose id, after the device, matches the pattern.
REFUSALS = {
    "CodeGen/test_shaders.py": {SHARED: "awkward_kernels_run"},
    "Fuzz/test_fuzz.py": {
        SHARED: "regression[barrier_*] regression[branch_after_*]",
        ATOMICS: "regression[lanes_of_24_bits]",
        COLLECTIVES: "regression[mask_that_is_the_same_in_all_lanes]",
        LOOPS: "regression[software_sin_in_a_loop]",
        "barriers": "regression[word_past_a_local_array]",
    },
    "LLM/test_llm_kernels.py": {
        COLLECTIVES: "matvec matmul_in_integers row_kernels",
        SHARED: "attention",
    },
    "Run/test_algorithms.py": {
        SHARED: "reduction[tree_sum-*] scan transpose matmul contended_histogram",
        COLLECTIVES: "reduction[block_sum-*] matvec_of_quantised_blocks",
    },
    "Run/test_atomics.py": {
        ATOMICS: "every_operation[buffer-?32] one_family_of_64_bit_atomics_works_everywhere",
        SHARED: "every_operation[shared-?32] narrow_additions",
        "old value": "old_values[u32]",
    },
    "Run/test_exact.py": {
        COLLECTIVES: "one_awkward_term_in_a_subgroup arithmetic_that_decides_a_barrier",
        SHARED: "values_that_a_group_agrees_on",
    },
    "Run/test_groups.py": {
        SHARED: """shared_memory_of_each_width barriers_in_loops_with_loaded_bounds
            loads_stay_on_their_side_of_a_barrier""",
        COLLECTIVES: """group_operations subgroup_operations
            subgroups_return_early_and_loop_unevenly""",
    },
    "Run/test_loops.py": {
        COLLECTIVES: """each_iteration_runs_once an_exact_sum_has_the_same_bits
            a_strided_sum_keeps_its_order""",
        LOOPS: """loops_over_one_range_agree_and_rise the_exact_mapping signed_ranges_and_continue
            in_place rows_that_wrap_or_pass_the_end a_function_may_be_named_group""",
    },
    "Run/test_recipes.py": {LOOPS: "a_compaction_gives_the_next_grid"},
    "Run/test_tensors.py": {
        COLLECTIVES: "rows_in_groups",
        "grid from a buffer": "a_grid_from_a_buffer more_groups_than_are_launched",
    },
    "Run/test_memory.py": {"mix an atomic addition": "one_buffer_used_atomically_and_plainly"},
    "Run/test_random.py": {
        LOOPS: """masked_at_any_length a_fill_touches_only_its_view coverage uniform
            finite_changes_only_what_is_not"""
    },
    "Run/test_tensor_tiles.py": {
        "tiles": """any_strides rows_that_repeat_or_overlap views_within_a_kernel
            a_bundle_takes_any_strides"""
    },
    "Run/test_tile_operations.py": {
        "tiles": """reductions reductions_of_special_values exact_sums_have_one_order
            a_loop_over_a_vector_runs_once_for_each_element an_accumulator_as_the_left_operand
            transposed_operands sides_that_are_no_powers_of_two one_tile_both_ways computed_tiles
            elements_of_a_tile_in_and_out_of_range groups_add_to_one_matrix
            each_group_loads_from_a_view_of_its_own flash_attention the_manual_s_gather
            work_on_sums_between_products a_store_keeps_to_its_view
            stores_that_overlap_keep_their_order a_pipeline_meets_an_edge_at_any_trip"""
    },
    "Run/test_tiles.py": {
        "tiles": """product_at_any_shape_and_alignment loads_and_stores_convert
            a_load_rounds_to_the_tile shapes_of_tile_and_group windows_have_zeros_past_every_edge
            batches_with_depths_of_their_own two_accumulators_in_one_loop a_product_feeds_another
            tile_operations_order_memory an_accumulator_without_a_product the_manual_example
            random_tiles_and_sizes"""
    },
    "Run/test_values.py": {COLLECTIVES: "group_operations_on_values"},
}


def entries(file):
    """Each function that is listed for a file, with its pattern and the words of its error."""
    for words, tests in REFUSALS.get(file, {}).items():
        for test in tests.split():
            name, _, pattern = test.removesuffix("]").partition("[")
            yield f"test_{name}", f"*-{pattern}" if pattern else "*", words


def expected_refusal(item):
    """Words of the error that WebGL must give this test, or None if it must run it."""
    for name, pattern, words in entries(item.nodeid.partition("::")[0]):
        if name == item.originalname and fnmatch.fnmatchcase(item.callspec.id, pattern):
            return words
    return None
