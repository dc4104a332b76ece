// The Python module saxpy._native. Vectors cross it as bytes, so it needs nothing but Python's stable ABI.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "saxpy.h"

static PyObject *py_count_gpus(PyObject *, PyObject *) { return PyLong_FromLong(count_gpus()); }

static PyObject *py_saxpy(PyObject *, PyObject *args) {
  float a;
  const char *x, *y;
  Py_ssize_t x_bytes, y_bytes;
  if (!PyArg_ParseTuple(args, "fy#y#", &a, &x, &x_bytes, &y, &y_bytes)) return nullptr;
  if (x_bytes != y_bytes) return PyErr_Format(PyExc_ValueError, "x and y must have the same length");

  PyObject *result = PyByteArray_FromStringAndSize(y, y_bytes);
  if (!result) return nullptr;
  float *sums = reinterpret_cast<float *>(PyByteArray_AsString(result));
  const char *error = saxpy(a, reinterpret_cast<const float *>(x), sums, x_bytes / sizeof(float));
  if (!error) return result;
  Py_DECREF(result);
  return PyErr_Format(PyExc_RuntimeError, "CUDA failed: %s", error);
}

static PyMethodDef methods[] = {
    {"count_gpus", py_count_gpus, METH_NOARGS, "The number of GPUs that CUDA can use."},
    {"saxpy", py_saxpy, METH_VARARGS, "a * x + y, for vectors of 32-bit floats given as bytes."},
    {},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods};

PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(&module); }
