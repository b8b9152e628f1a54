<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN" "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <module name="FileTabCharacter"/>
  <module name="NewlineAtEndOfFile"/>
  <module name="FileLength"><property name="max" value="400"/></module>
  <module name="LineLength"><property name="max" value="140"/></module>
  <module name="TreeWalker">
    <!-- Likely mistakes -->
    <module name="EmptyCatchBlock"/>
    <module name="EmptyStatement"/>
    <module name="EqualsHashCode"/>
    <module name="FallThrough"/>
    <module name="MissingOverride"/>
    <module name="MissingSwitchDefault"/>
    <module name="ModifiedControlVariable"/>
    <module name="StringLiteralEquality"/>
    <module name="UnusedImports"/>
    <module name="UnusedLocalVariable"/>
    <!-- Shape -->
    <module name="CyclomaticComplexity"><property name="max" value="12"/></module>
    <module name="FinalClass"/>
    <module name="HideUtilityClassConstructor"/>
    <module name="MethodLength"><property name="max" value="50"/></module>
    <module name="MissingJavadocType"/>
    <module name="RedundantModifier"/>
    <module name="SimplifyBooleanExpression"/>
    <!-- Layout and names -->
    <module name="AvoidStarImport"/>
    <module name="CustomImportOrder">
      <property name="customImportOrderRules" value="STATIC###THIRD_PARTY_PACKAGE"/>
      <property name="sortImportsInGroupAlphabetically" value="true"/>
    </module>
    <module name="Indentation">
      <property name="basicOffset" value="2"/>
      <property name="caseIndent" value="2"/>
      <property name="arrayInitIndent" value="2"/>
    </module>
    <module name="ModifierOrder"/>
    <module name="NeedBraces"/>
    <module name="OneStatementPerLine"/>
    <module name="WhitespaceAfter"/>
    <module name="ConstantName"/>
    <module name="LocalVariableName"/>
    <module name="MemberName"/>
    <module name="MethodName"/>
    <module name="TypeName"/>
  </module>
</module>
