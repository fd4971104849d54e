#include "intern.h"
#include "unit.h"

TEST(numbers_keys_in_order_of_first_sight)
{
	struct intern_table table = {0};
	uint32_t number;
	assert_false(intern_find(&table, "", 0, &number));
	for (int round = 0; round < 2; round++)
		for (uint32_t i = 0; i < 10000; i++)
			assert_int_equal(intern(&table, &i, sizeof i), i);
	assert_int_equal(intern(&table, "", 0), 10000);
	assert_int_equal(intern(&table, "a\0b", 3), 10001);
	assert_false(intern_find(&table, "a\0c", 3, &number));
	assert_true(intern_find(&table, "a\0b", 3, &number));
	assert_memory_equal(table.keys.items[number].data, "a\0b", 4);
	intern_done(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_keys_in_order_of_first_sight)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
