package org.apache.spark.sql.catalyst;

import java.io.Serializable;

/** Has the name of Spark SQL's row, which the plug-in knows only by that name. */
public record InternalRow(int value) implements Serializable {}
