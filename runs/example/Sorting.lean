import Sorting.Basic
import Sorting.Order
import Sorting.Contents
import Sorting.Sums
