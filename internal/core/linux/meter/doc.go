// Package meter measures and limits the memory and CPU time of a whole process tree.
package meter
