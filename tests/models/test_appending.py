import torch

from owlstream.models.appending import RowProducts


def test_products_follow_rows_that_change_come_and_go():
    matrix, rows = torch.randn(8, 3), torch.randn(6, 8)
    times_matrix = RowProducts(matrix)
    for version in (rows[:0], rows[:4], rows, rows * (torch.arange(6) != 2)[:, None], rows[1:], rows):
        torch.testing.assert_close(times_matrix(version), version @ matrix)
